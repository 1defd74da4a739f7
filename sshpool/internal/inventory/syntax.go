package inventory

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	yamlMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	tabIndent   = regexp.MustCompile(`^[ -]*\t\s*[^\s#]`)
)

// syntaxAdvice holds what to do about each of the YAML parser's messages.
var syntaxAdvice = []struct{ part, advice string }{
	{"UTF-", "save the file as UTF-8"},
	{"control characters", "save the file as plain text in UTF-8"},
	{"expected ',' or", "close the bracket; inside [ ] or { }, a range such as gpu[01-04] needs quotes"},
	{"expected key", "check the indentation from here on, and put a value that begins with [ or a quote wholly in quotes"},
	{"expected '-'", "check the indentation from here on, and put a value that begins with [ or a quote wholly in quotes"},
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
	if slices.Contains(linesFromZero, cause) {
		line++
	}
	if strings.Contains(cause, "tab character") || strings.Contains(cause, "cannot start any token") {
		if tab := firstTabIndent(data, line); tab == line || (tab > 0 && (line == 0 || strings.Contains(cause, "tab"))) {
			return &lineError{tab, "this line is indented with a tab; YAML takes only spaces"}
		}
	}
	for _, known := range syntaxAdvice {
		if strings.Contains(cause, known.part) {
			cause += "; " + known.advice
			break
		}
	}
	return &lineError{line, "this is not valid YAML: " + cause}
}

// firstTabIndent returns the first line from the given one on that a tab indents, or -1.
func firstTabIndent(data []byte, from int) int {
	number := 0
	for line := range bytes.Lines(data) {
		if number++; number >= from && bytes.IndexByte(line, '\t') >= 0 && tabIndent.Match(line) {
			return number
		}
	}
	return -1
}
