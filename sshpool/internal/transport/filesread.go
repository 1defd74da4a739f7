package transport

import (
	"regexp"
	"slices"
	"strings"
)

// filesRead is what the log of ssh -vvv says about the files that make up a config.
type filesRead struct {
	all []string
	// roots are those that no other includes.
	roots []string
	// includes holds the files of each Include, under its place: "FILE line N".
	includes map[string][]string
	// announced is the file that an Include is about to read.
	announced string
}

var includeLine = regexp.MustCompile(`^debug\d: (.+ line \d+): (?:Including file (.+) depth \d+.*|include .* matched no files)$`)

// hear takes a line of the log. A second pass over the config repeats the lines, and adds nothing.
func (f *filesRead) hear(line string) {
	if file, ok := strings.CutPrefix(line, "debug1: Reading configuration data "); ok {
		f.all = addOnce(f.all, file)
		if file != f.announced {
			f.roots = addOnce(f.roots, file)
		}
		f.announced = ""
	} else if parts := includeLine.FindStringSubmatch(line); parts != nil {
		place := parts[1]
		f.announced = parts[2]
		files := f.includes[place]
		if f.announced != "" {
			files = addOnce(files, f.announced)
		}
		f.includes[place] = files
	}
}

func addOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
