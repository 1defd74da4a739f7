package render

import (
	"strconv"

	"github.com/pool/pool/elastic"
)

// share is the claimed part of a resource, as numbers and as they are written.
type share struct {
	used, total         float64
	usedText, totalText string
}

func cpuShare(total, unclaimed elastic.Resources) share {
	used := total.CPU - unclaimed.CPU
	return share{float64(used), float64(total.CPU), strconv.Itoa(used), strconv.Itoa(total.CPU)}
}

func memoryShare(total, unclaimed elastic.Resources) share {
	used := total.Memory - unclaimed.Memory
	unit, letter := unitOf(total.Memory)
	return share{float64(used), float64(total.Memory), inUnit(used, unit), inUnit(total.Memory, unit) + letter}
}

// meter draws a column of bars and fractions whose slashes line up.
type meter struct {
	bar    int
	read   func(total, unclaimed elastic.Resources) share
	digits int
}

// measure makes room for a row that will be drawn.
func (m *meter) measure(total, unclaimed elastic.Resources) {
	m.digits = max(m.digits, len(m.read(total, unclaimed).usedText))
}

func (m *meter) draw(total, unclaimed elastic.Resources) line {
	s := m.read(total, unclaimed)
	fraction := join(spaces(m.digits-len(s.usedText)), paint(plain, s.usedText), paint(faint, "/"+s.totalText))
	if m.bar == 0 {
		return fraction
	}
	return join(bar(s.used, s.total, m.bar), spaces(1), fraction)
}
