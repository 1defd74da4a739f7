package parse

import (
	"fmt"
	"strings"
)

// Is reports whether the text is that word, in any letter case.
func Is(text, word string) bool { return strings.EqualFold(strings.TrimSpace(text), word) }

// Bool reads true or false, yes or no, on or off.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false", Quote(text))
}

// Not is the opposite of [Bool], for a key that is true by default.
func Not(text string) (bool, error) {
	on, err := Bool(text)
	if err != nil {
		return false, err
	}
	return !on, nil
}

// Choice reads one of the words.
func Choice[T ~string](words ...string) Func[T] {
	return func(text string) (T, error) {
		for _, word := range words {
			if Is(text, word) {
				return T(word), nil
			}
		}
		if near := Nearest(text, words); near != "" {
			return "", fmt.Errorf("%s is unknown; did you mean %q?", Quote(text), near)
		}
		return "", fmt.Errorf("%s is not one of %s", Quote(text), strings.Join(words, ", "))
	}
}

// OrWord lets one word stand for a value that read would not give.
func OrWord[T any](word string, value T, read Func[T]) Func[T] {
	return func(text string) (T, error) {
		if Is(text, word) {
			return value, nil
		}
		result, err := read(text)
		if err != nil {
			err = fmt.Errorf("%w (or write %s)", err, word)
		}
		return result, err
	}
}
