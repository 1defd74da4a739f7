package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/pool/pool/internal/parse"
)

// report gathers the problems of one config.
type report struct {
	problems []problem
	seen     map[problem]bool
	// unread holds the keys whose value could not be read.
	unread   map[string]bool
	overflow bool
	// raised counts the problems, repeats included.
	raised int
	used   budget
	disk   Disk
}

type problem struct {
	file       *source
	line       int
	key, cause string
}

func newReport(disk Disk) *report {
	return &report{seen: map[problem]bool{}, unread: map[string]bool{}, disk: disk}
}

func (r *report) add(file *source, line int, key, cause string) {
	r.raised++
	p := problem{file, line, key, cause}
	switch {
	case r.overflow || r.seen[p]:
	case len(r.problems) == parse.MaxProblems:
		r.overflow = true
	default:
		r.seen[p] = true
		r.problems = append(r.problems, p)
	}
}

// lines returns each problem as "file:line: key: cause", in the order of the files.
func (r *report) lines() []string {
	slices.SortStableFunc(r.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.file.order, b.file.order), cmp.Compare(a.line, b.line))
	})
	var lines []string
	for _, p := range r.problems {
		text := p.file.name
		if p.line > 0 {
			text += ":" + strconv.Itoa(p.line)
		}
		if p.key != "" {
			text += ": " + parse.Shorten(p.key)
		}
		lines = append(lines, parse.Visible(text+": "+p.cause))
	}
	if r.overflow {
		lines = append(lines, fmt.Sprintf("there are more problems than these first %d", parse.MaxProblems))
	}
	return lines
}
