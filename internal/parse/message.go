package parse

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Quote shows a user's text in a message.
func Quote(text string) string { return strconv.Quote(Shorten(text)) }

// Shorten cuts a text down to what a message can show.
func Shorten(text string) string {
	const most = 120
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// Visible keeps a problem to one line, and shows the characters that an editor does not.
func Visible(text string) string {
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

// Nearest returns the candidate that word is most likely a typo of, or "".
func Nearest(word string, candidates []string) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	word = Fold(word)
	best, bound := "", 3
	for _, candidate := range candidates {
		if len(candidate) > longest {
			continue
		}
		folded := Fold(candidate)
		distance := levenshtein.ComputeDistance(word, folded)
		// Two edits turn a short word into any other, unless they only swap its letters.
		if distance == 2 && len(word) <= 4 && letters(word) != letters(folded) {
			continue
		}
		if distance < bound {
			best, bound = candidate, distance
		}
	}
	return best
}

func letters(word string) string {
	return string(slices.Sorted(slices.Values([]rune(word))))
}

// Fold makes keyFile, key-file and KEY_FILE the same.
func Fold(key string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}
