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

func cpuShare(total, free elastic.Resources) share {
	used := total.CPU - free.CPU
	return share{float64(used), float64(total.CPU), strconv.Itoa(used), strconv.Itoa(total.CPU)}
}

func memoryShare(total, free elastic.Resources) share {
	used := total.Memory - free.Memory
	unit, letter := unitOf(total.Memory)
	return share{float64(used), float64(total.Memory), inUnit(used, unit), inUnit(total.Memory, unit) + letter}
}

// meter draws a column of bars and fractions whose slashes line up.
type meter struct {
	bar    int
	read   func(total, free elastic.Resources) share
	digits int
}

// measure makes room for a row that will be drawn.
func (m *meter) measure(total, free elastic.Resources) {
	m.digits = max(m.digits, len(m.read(total, free).usedText))
}

func (m *meter) draw(total, free elastic.Resources) line {
	s := m.read(total, free)
	fraction := join(spaces(m.digits-len(s.usedText)), paint(plain, s.usedText), paint(faint, "/"+s.totalText))
	if m.bar == 0 {
		return fraction
	}
	return join(bar(s.used, s.total, m.bar), spaces(1), fraction)
}
