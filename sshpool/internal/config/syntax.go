package config

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	yamlMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	placeless   = regexp.MustCompile(`UTF-|Unicode|surrogate|control characters|unknown anchor`)
	// In JSON, where a line begins with a quote or a bracket, a tab is no fault.
	tabIndent    = regexp.MustCompile(`^[ -]*\t\s*[^\s"{}\[\]]`)
	noBreakSpace = regexp.MustCompile(`^[^#]*?(^|[ :-])\x{A0}`)
)

// syntaxAdvice holds what to do about each of the YAML parser's messages.
var syntaxAdvice = []struct{ part, advice string }{
	{"UTF-", "save the file as UTF-8"},
	{"Unicode", "save the file as UTF-8"},
	{"control characters", "save the file as plain text in UTF-8"},
	{"expected ',' or", "close the bracket; inside [ ] or { }, a range such as gpu[01-04] needs quotes"},
	{"expected key", "check the indentation from here on, and put a value that begins with [ or a quote wholly in quotes"},
	{"expected '-'", "check the indentation from here on, and put a value that begins with [ or a quote wholly in quotes"},
	{"node content", "a value is missing or begins with a sign of YAML's; put one such as [::1]:22 in quotes"},
	{"mapping values", `check the indentation, and put a value that holds ": " in quotes`},
	{"expected ':'", "a key needs a colon and a space after it"},
	{"cannot start any token", "put a value that begins with @, % or ` in quotes"},
	{"unknown anchor", "put a value that begins with * in quotes"},
	{"alphabetic or numeric", "put a value that begins with * or & in quotes"},
	{"unknown escape", `in "double quotes" a backslash is an escape; use 'single quotes'`},
	{"end of stream", "close the quote"},
}

// linesFromZero holds the messages for which the YAML library counts lines from 0.
var linesFromZero = []string{
	"did not find expected key", "did not find expected '-' indicator", "did not find expected node content",
	"did not find expected ',' or ']'", "did not find expected ',' or '}'", "did not find expected <document start>",
}

// explainSyntax restates an error of the YAML parser for the person who typed the file.
func explainSyntax(err error, data []byte) error {
	match := yamlMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	line, _ := strconv.Atoi(match[1]) // No line leaves 0.
	cause := match[2]
	// The library also leaves out the line when it is the first.
	if slices.Contains(linesFromZero, cause) || (line == 0 && !placeless.MatchString(cause)) {
		line++
	}
	if pasted := pastedCause(data, line); pasted != nil && line > 0 {
		return pasted
	}
	for _, known := range syntaxAdvice {
		if strings.Contains(cause, known.part) {
			cause += "; " + known.advice
			break
		}
	}
	return &lineError{line, "this is not valid YAML: " + cause}
}

// pastedCause looks for what editors and pasting leave behind, on the line that the parser
// blames and its neighbours: the parser often trips one line off.
func pastedCause(data []byte, blamed int) error {
	number := 0
	for line := range bytes.Lines(data) {
		line = line[:min(len(line), 256)] // These faults are in the indentation or the key.
		switch number++; {
		case number < blamed-1:
		case number > blamed+1:
			return nil
		case tabIndent.Match(line):
			return &lineError{number, "this line is indented with a tab; YAML takes only spaces"}
		case bytes.HasPrefix(line, []byte("```")):
			return &lineError{number, "this line is a Markdown fence, not YAML; remove it and the closing one"}
		case noBreakSpace.Match(line):
			return &lineError{number, "this line has a no-break space (U+00A0) where YAML needs a plain one"}
		}
	}
	return nil
}
