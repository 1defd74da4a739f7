// Package parse reads single values as people type them: numbers, sizes, durations, words
// and hosts. The config file and the command's flags both use it, so that they take the same
// spellings. An error quotes the text, and says how to write it.
package parse

import "errors"

// Func reads a text as a T.
type Func[T any] = func(text string) (T, error)

// Into returns a function that reads a text and stores the result.
func Into[T any](target *T, read Func[T]) func(string) error {
	return func(text string) (err error) {
		*target, err = read(text)
		return err
	}
}

// NonZero is for values whose zero would silently select a default. The advice is for those who wrote 0.
func NonZero[T comparable](read Func[T], advice string) Func[T] {
	return func(text string) (T, error) {
		var zero T
		result, err := read(text)
		if err == nil && result == zero {
			err = errors.New("it cannot be 0; " + advice)
		}
		return result, err
	}
}
