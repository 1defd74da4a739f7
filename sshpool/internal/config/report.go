package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Report gathers the problems of one config.
type Report struct {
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

func newReport(disk Disk) *Report {
	return &Report{seen: map[problem]bool{}, unread: map[string]bool{}, disk: disk}
}

func (r *Report) add(file *source, line int, key, cause string) {
	r.raised++
	p := problem{file, line, key, cause}
	switch {
	case r.overflow || r.seen[p]:
	case len(r.problems) == MaxProblems:
		r.overflow = true
	default:
		r.seen[p] = true
		r.problems = append(r.problems, p)
	}
}

// Problems returns each problem as "file:line: key: cause", in the order of the files.
func (r *Report) Problems() []string {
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
			text += ": " + shorten(p.key)
		}
		lines = append(lines, visible(text+": "+p.cause))
	}
	if r.overflow {
		lines = append(lines, fmt.Sprintf("there are more problems than these first %d", MaxProblems))
	}
	return lines
}

// quote shows a user's text in a message.
func quote(text string) string { return strconv.Quote(shorten(text)) }

func shorten(text string) string {
	const most = 120
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// visible keeps a problem to one line, and shows the characters that an editor does not.
func visible(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
