package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pool/pool/elastic"
)

// Text returns a single value as it was typed.
func (f Field) Text() string {
	if f.IsNull() {
		return ""
	}
	return f.literal()
}

// literal is Text for places where "~" and "null" are words like any other.
func (f Field) literal() string {
	if f.value.kind == list || f.value.kind == mapping {
		f.Errorf(`it takes a single value, not %s; put text that holds ": " or begins with [ or { in quotes`, f.value.kind)
		return ""
	}
	return f.value.text
}

// read parses a field's text, and reports whether there was a good value.
func read[T any](f Field, parse func(string) (T, error)) (T, bool) {
	var zero T
	text := f.Text()
	if f.value.kind != scalar {
		return zero, false
	}
	result, err := parse(text)
	if err != nil {
		f.Errorf("%v", err)
		return zero, false
	}
	return result, true
}

// readNonZero is read for keys whose zero would silently select a default.
func readNonZero[T comparable](f Field, parse func(string) (T, error), advice string) T {
	var zero T
	result, ok := read(f, parse)
	if ok && result == zero {
		f.Errorf("it cannot be 0; %s", advice)
	}
	return result
}

// Bool reads true or false, yes or no, on or off. A null gives the fallback.
func (f Field) Bool(fallback bool) bool {
	if result, ok := read(f, parseBool); ok {
		return result
	}
	return fallback
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false", quote(text))
}

func (f Field) count() int {
	n, _ := read(f, parseCount)
	return n
}

// Positive reads a whole number above zero. The advice is for those who wrote 0.
func (f Field) Positive(advice string) int { return readNonZero(f, parseCount, advice) }

// parseCount reads decimal only: 010 is ten.
func parseCount(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 32)
	switch {
	case n < 0:
		return 0, fmt.Errorf("%s is negative", quote(text))
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is too large", quote(text))
	case err != nil:
		return 0, fmt.Errorf("%s is not a whole number", quote(text))
	}
	return int(n), nil
}

// Port reads a TCP port.
func (f Field) Port() int {
	port, _ := read(f, parsePort)
	return port
}

func parsePort(text string) (int, error) {
	port, err := parseCount(text)
	if err != nil || port < 1 || port > 65535 {
		return 0, fmt.Errorf("%s is not a port from 1 to 65535", quote(text))
	}
	return port, nil
}

func (f Field) size() elastic.Bytes {
	size, _ := read(f, ParseSize)
	return size
}

// Capacity reads a host's memory or scratch, where zero would mean detect.
func (f Field) Capacity() elastic.Bytes {
	return readNonZero(f, ParseSize, "leave it out to detect it")
}

// Timeout reads a duration above zero.
func (f Field) Timeout() time.Duration {
	return readNonZero(f, ParseDuration, "leave it out for the default")
}

// Choice reads one of the words, in any letter case.
func (f Field) Choice(words ...string) string {
	word, _ := read(f, func(text string) (string, error) {
		for _, word := range words {
			if f.Is(word) {
				return word, nil
			}
		}
		if near := nearest(text, words); near != "" {
			return "", fmt.Errorf("%s is unknown; did you mean %q?", quote(text), near)
		}
		return "", fmt.Errorf("%s is not one of %s", quote(text), strings.Join(words, ", "))
	})
	return word
}
