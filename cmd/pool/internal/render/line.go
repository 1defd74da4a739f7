package render

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

const ellipsis = "…"

// line is text in several inks. It is made only by paint, and so holds only harmless text.
type line []span

type span struct {
	ink  ink
	text string
}

func paint(color ink, text string) line {
	if text == "" {
		return nil
	}
	return line{{color, Text(text)}}
}

func spaces(n int) line { return paint(plain, strings.Repeat(" ", max(n, 0))) }

func join(parts ...line) line { return slices.Concat(parts...) }

func (l line) width() int {
	total := 0
	for _, s := range l {
		total += uniseg.StringWidth(s.text)
	}
	return total
}

// trimmed drops the padding at the end of a table's row.
func (l line) trimmed() line {
	for len(l) > 0 && strings.TrimSpace(l[len(l)-1].text) == "" {
		l = l[:len(l)-1]
	}
	return l
}

// cut ends the line with an ellipsis if it is wider than width.
func (l line) cut(width int) line {
	if l.width() <= width {
		return l
	}
	var kept line
	room := width - 1
	for _, s := range l {
		head, rest := splitAt(s.text, room)
		if rest != "" {
			return append(kept, span{s.ink, head + ellipsis})
		}
		kept, room = append(kept, s), room-uniseg.StringWidth(head)
	}
	return kept
}

func (s Style) print(lines []line) string {
	var out strings.Builder
	for _, l := range lines {
		var b strings.Builder
		for _, part := range l {
			if s.Color && part.ink != plain {
				b.WriteString("\x1b[" + string(part.ink) + "m" + part.text + "\x1b[0m")
			} else {
				b.WriteString(part.text)
			}
		}
		out.WriteString(strings.TrimRight(b.String(), " ") + "\n")
	}
	return out.String()
}

// splitAt takes as many whole characters from the front of s as fit in width columns.
func splitAt(s string, width int) (head, rest string) {
	state := -1
	for rest = s; rest != ""; {
		_, after, w, next := uniseg.FirstGraphemeClusterInString(rest, state)
		if width -= w; width < 0 {
			break
		}
		rest, state = after, next
	}
	return s[:len(s)-len(rest)], rest
}

// shorten drops the middle of a name, since names in a lab tend to differ at the end.
func shorten(name string, width int) string {
	name = Text(name)
	excess := uniseg.StringWidth(name) - width
	if excess <= 0 {
		return name
	}
	head, tail := splitAt(name, (width-1)/2)
	for uniseg.StringWidth(head+ellipsis+tail) > width && tail != "" {
		_, rest := splitAt(tail, excess+1)
		if rest == tail {
			_, rest, _, _ = uniseg.FirstGraphemeClusterInString(tail, -1)
		}
		tail, excess = rest, 0
	}
	return head + ellipsis + tail
}

// maxWrapped keeps one talkative host from filling the screen.
const maxWrapped = 8

// wrap sets text after lead, in lines of at most width that hang below its first word.
func wrap(lead line, color ink, text string, width int) []line {
	indent := lead.width()
	room := max(width-indent, 2)
	var lines []line
	for paragraph := range strings.Lines(text) {
		for rest := Text(strings.Join(strings.Fields(paragraph), " ")); rest != ""; {
			if len(lines) == maxWrapped {
				return append(lines, join(lead, paint(color, ellipsis)))
			}
			head, after := splitAt(rest, room)
			if space := strings.LastIndexByte(head, ' '); after != "" && after[0] != ' ' && space > 0 {
				head = head[:space]
			} else if head == "" {
				head, _, _, _ = uniseg.FirstGraphemeClusterInString(rest, -1)
			}
			lines = append(lines, join(lead, paint(color, head)))
			lead, rest = spaces(indent), strings.TrimLeft(rest[len(head):], " ")
		}
	}
	if len(lines) == 0 {
		return []line{lead}
	}
	return lines
}
