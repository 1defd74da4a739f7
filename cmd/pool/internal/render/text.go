package render

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pool/pool/internal/shell"
)

// Text makes s one harmless line: whatever a terminal would act on is spelled out, as in Go.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, active) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case active(r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// Message is [Text] for what may have several lines, such as an error. Later lines are
// indented, so that none of them can pass for a message of its own.
func Message(s string) string {
	var lines []string
	for line := range strings.Lines(s) {
		line = Text(strings.ReplaceAll(strings.TrimRight(line, " \t\r\n"), "\t", "  "))
		if line == "" {
			continue
		}
		if len(lines) > 0 && !strings.HasPrefix(line, "  ") {
			line = "  " + line
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// Command spells a command so that its arguments can be told apart, as for sh.
func Command(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shell.Word(arg)
	}
	return Text(strings.Join(words, " "))
}

// active reports whether r moves the cursor, begins an escape sequence or reorders a line.
func active(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
