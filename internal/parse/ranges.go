package parse

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	// MaxHosts bounds the hosts, and the names in any one list.
	MaxHosts = 20_000
	// MaxProblems bounds the problems that one error lists.
	MaxProblems = 1000
	// maxPatternBytes leaves room for a long list of numbers between brackets.
	maxPatternBytes = 4096
)

// ErrTooManyHosts is the refusal of more than [MaxHosts].
var ErrTooManyHosts = fmt.Errorf("there are more hosts than the limit of %d", MaxHosts)

// pattern is a name with ranges in it, parsed but not expanded, so that its cost is known
// before it is paid. texts[i] comes before ranges[i], and one more text ends it.
type pattern struct {
	texts  []string
	ranges [][]span
	// count is the number of names, and longest the length of the longest.
	count, longest int
}

type span struct{ first, last, width int }

// splitList parts "gpu[01,03],big" at the commas outside brackets, and drops empty items.
func splitList(text string) []string {
	inside := false
	var items []string
	start := 0
	for i, c := range []byte(text + ",") {
		switch {
		case c == '[' || c == '{':
			inside = true
		case c == ']' || c == '}':
			inside = false
		case c == ',' && (!inside || i == len(text)):
			if item := strings.TrimSpace(text[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	return items
}

// parsePattern reads "rack[1-2]n[01-03,07]". Brackets that hold anything but numbers, as
// those of an IPv6 address do, are left in the names.
func parsePattern(text string) (pattern, error) {
	if len(text) > maxPatternBytes {
		return pattern{}, fmt.Errorf("%s is longer than the limit of %d bytes", Quote(text), maxPatternBytes)
	}
	p := pattern{count: 1}
	pending, rest := "", text
	for {
		before, after, opened := strings.Cut(rest, "[")
		body, tail, closed := strings.Cut(after, "]")
		if strings.Contains(before, "]") || strings.Contains(body, "[") || opened != closed {
			return pattern{}, fmt.Errorf("the brackets in %s do not pair up", Quote(text))
		}
		pending, rest = pending+before, tail
		if !opened {
			break
		}
		if strings.Trim(body, "0123456789,- ") != "" {
			pending += "[" + body + "]"
			continue
		}
		if err := p.addRange(pending, body); err != nil {
			return pattern{}, fmt.Errorf("in %s, %w", Quote(text), err)
		}
		pending = ""
	}
	p.texts = append(p.texts, pending)
	if p.longest += len(pending); p.longest > 2*maxNameBytes {
		return pattern{}, fmt.Errorf("%s is too long for a host", Quote(text))
	}
	return p, nil
}

func (p *pattern) addRange(before, body string) error {
	var spans []span
	count, widest := 0, 0
	for item := range strings.SplitSeq(body, ",") {
		s, err := parseSpan(item)
		if err != nil {
			return err
		}
		spans = append(spans, s)
		widest = max(widest, s.width, len(strconv.Itoa(s.last)))
		if count += min(s.last-s.first, MaxHosts) + 1; count*p.count > MaxHosts {
			return ErrTooManyHosts
		}
	}
	p.texts, p.ranges = append(p.texts, before), append(p.ranges, spans)
	p.count *= count
	p.longest += len(before) + widest
	return nil
}

func parseSpan(item string) (span, error) {
	low, high, isRange := strings.Cut(item, "-")
	if !isRange {
		high = low
	}
	low, high = strings.TrimSpace(low), strings.TrimSpace(high)
	first, firstErr := strconv.ParseUint(low, 10, 62)
	last, lastErr := strconv.ParseUint(high, 10, 62)
	switch {
	case firstErr != nil || lastErr != nil:
		return span{}, fmt.Errorf("%s is neither a number nor a range such as 01-04", Quote(item))
	case last < first:
		return span{}, fmt.Errorf("the range %s runs backwards", Shorten(item))
	case high[0] == '0' && len(high) != len(low):
		return span{}, fmt.Errorf("the ends of %s are padded with zeros to different widths", Shorten(item))
	}
	return span{int(first), int(last), len(low)}, nil
}

// names expands the pattern. The last range runs fastest.
func (p pattern) names() []string {
	names := make([]string, 0, p.count)
	var walk func(name []byte, i int)
	walk = func(name []byte, i int) {
		name = append(name, p.texts[i]...)
		if i == len(p.ranges) {
			names = append(names, string(name))
			return
		}
		for _, s := range p.ranges[i] {
			for n := s.first; n <= s.last; n++ {
				digits := strconv.Itoa(n)
				padded := name
				for range s.width - len(digits) {
					padded = append(padded, '0')
				}
				walk(append(padded, digits...), i+1)
			}
		}
	}
	walk(make([]byte, 0, p.longest), 0)
	return names
}

// Ranges returns the names in a comma-separated list of patterns.
func Ranges(text string) (names []string, errs []error) {
	var patterns []pattern
	count := 0
	for _, item := range splitList(text) {
		p, err := parsePattern(item)
		if err != nil {
			if errs = append(errs, err); len(errs) >= MaxProblems {
				break
			}
			continue
		}
		if count += p.count; count > MaxHosts {
			return nil, append(errs, ErrTooManyHosts)
		}
		patterns = append(patterns, p)
	}
	for _, p := range patterns {
		names = append(names, p.names()...)
	}
	return names, errs
}
