// Package shell spells text for a person to paste into sh.
package shell

import (
	"strings"
	"unicode"
)

// Word quotes the text, unless sh would take it as one word as it is.
func Word(text string) string {
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func special(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_@%+=:,./-", r)
}
