package parse

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/pool/pool/deploy"
)

var errEmpty = errors.New("it cannot be empty")

// Name keeps an unset shell variable from turning a flag off.
func Name(text string) (string, error) {
	if text == "" {
		return "", errEmpty
	}
	return text, nil
}

// Script reads a command for sh.
func Script(text string) ([]string, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errEmpty
	}
	return deploy.Shell(text), nil
}

// AddPair returns a function that reads KEY=VALUE into the map.
func AddPair(pairs *map[string]string) func(string) error {
	return func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return fmt.Errorf("%s is not KEY=VALUE", Quote(text))
		}
		*pairs = WithPair(*pairs, key, value)
		return nil
	}
}

// WithPair sets a key in a copy of the map, which a config's workers may share.
func WithPair(pairs map[string]string, key, value string) map[string]string {
	copied := map[string]string{}
	maps.Copy(copied, pairs)
	copied[key] = value
	return copied
}

// ExpandHome does what a shell leaves undone in the middle of a word. It keeps a final
// slash, which has a meaning for files.
func ExpandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return home + string(filepath.Separator) + rest
		}
	}
	return path
}
