package transport

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// outlineLife bounds how long a config file that is new, and so has no stamp, goes unnoticed.
	outlineLife = 30 * time.Second
	// maxIncludeDepth is ssh's own limit.
	maxIncludeDepth = 16
)

// outline is an ssh config as far as it takes to tell which lines apply to a host. Whenever it is
// in doubt, ssh is asked.
type outline struct {
	files  []string
	stamps []stamp
	made   time.Time

	// roots are the user's file and the system's.
	roots [][]directive
	// twoPasses says that a Match final has ssh read the config again, for the host's HostName.
	twoPasses bool
	// opaque says that more than Host patterns decide, or that ssh has contradicted the outline.
	opaque atomic.Bool

	answers sync.Map // a reading's key to its answer
}

// directive is a line of an ssh config.
type directive struct {
	// keyword is in lower case.
	keyword, value string
	// patterns are those of a Host line.
	patterns []string
	// included are the files of an Include line.
	included [][]directive
}

var (
	matchAll = regexp.MustCompile(`^((final|canonical)\s+)?all$`)
	// configLine is a keyword and the rest.
	configLine = regexp.MustCompile(`^([A-Za-z0-9]+)[\s=]+(.*)$`)
)

func readOutline(read *filesRead) *outline {
	o := &outline{files: read.all, stamps: stampAll(read.all), made: time.Now()}
	for _, file := range read.roots {
		o.roots = append(o.roots, o.readFile(file, read, 0))
	}
	return o
}

func (o *outline) readFile(file string, read *filesRead, depth int) []directive {
	text, err := os.ReadFile(file)
	if err != nil || depth > maxIncludeDepth {
		o.opaque.Store(true)
		return nil
	}
	var directives []directive
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.Trim(line, " \t\r")
		if line == "" || line[0] == '#' {
			continue
		}
		d, certain := parseDirective(line)
		switch d.keyword {
		case "match":
			o.twoPasses = o.twoPasses || strings.HasPrefix(d.value, "final")
		case "include":
			files, reported := read.includes[file+" line "+strconv.Itoa(i+1)]
			certain = certain && reported
			for _, included := range files {
				d.included = append(d.included, o.readFile(included, read, depth+1))
			}
		}
		if !certain {
			o.opaque.Store(true)
		}
		directives = append(directives, d)
	}
	return directives
}

// parseDirective reports whether it is certain of the line's part in choosing the lines for a host.
func parseDirective(line string) (d directive, certain bool) {
	parts := configLine.FindStringSubmatch(line)
	if parts == nil {
		return d, false
	}
	d = directive{keyword: strings.ToLower(parts[1]), value: parts[2]}
	switch d.keyword {
	case "host":
		patterns, _, _ := strings.Cut(" "+strings.ReplaceAll(d.value, "\t", " "), " #")
		d.patterns = strings.FieldsFunc(patterns, func(r rune) bool { return r == ' ' })
		return d, len(d.patterns) > 0 && !strings.ContainsAny(d.value, `"'\`)
	case "match":
		d.value = strings.ToLower(d.value)
		return d, matchAll.MatchString(d.value)
	case "include":
		return d, !strings.Contains(d.value, "%")
	}
	return d, true
}

func (o *outline) fresh() bool {
	return time.Since(o.made) < outlineLife && slices.Equal(o.stamps, stampAll(o.files))
}

// applying returns the settings that ssh takes up in one pass over the files, in their order.
func applying(files [][]directive, host string, finalPass bool) []directive {
	var settings []directive
	for _, file := range files {
		active := true
		for _, d := range file {
			switch {
			case d.keyword == "host":
				active = matchPatterns(d.patterns, host)
			case d.keyword == "match":
				active = d.value == "all" || finalPass
			case active && d.keyword == "include":
				settings = append(settings, applying(d.included, host, finalPass)...)
			case active:
				settings = append(settings, d)
			}
		}
	}
	return settings
}
