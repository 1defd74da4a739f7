package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// advice says what to write in place of a key that is not in the set.
func (s *KeySet) advice(key string) string {
	if i := strings.IndexAny(key, ":="); i > 0 && s.has(strings.TrimSpace(key[:i])) {
		return fmt.Sprintf(`write "%s: ", with a space after the colon`, strings.TrimSpace(key[:i]))
	}
	folded := fold(key)
	if folded == "password" || folded == "passphrase" {
		return "pool keeps no passwords: log in with a key, or set transport to openssh"
	}
	if ours := s.spelling(folded); ours != "" {
		return fmt.Sprintf("did you mean %q?", ours)
	}
	if home := s.rightPlace(key); home != "" {
		return home
	}
	if near := nearest(key, s.Names); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "the keys here are " + strings.Join(s.Names, ", ")
}

// spelling returns our key for another launcher's, or for ours in another style.
func (s *KeySet) spelling(folded string) string {
	for _, name := range s.Names {
		if fold(name) == folded || slices.Contains(strings.Fields(s.spellings[name]), folded) {
			return name
		}
	}
	return ""
}

// rightPlace says where a key belongs that is ours, but is indented to the wrong level.
func (s *KeySet) rightPlace(key string) string {
	if s != TopKeys && s != SSHKeys && s != HostKeys && s != WorkerKeys {
		return ""
	}
	var places []string
	for _, other := range []struct {
		keys  *KeySet
		place string
	}{{TopKeys, "at the top level"}, {SSHKeys, "under ssh"}, {HostKeys, "on a host"}, {WorkerKeys, "on a worker"}} {
		if other.keys.has(key) {
			places = append(places, other.place)
		}
	}
	if len(places) == 0 {
		return ""
	}
	return "it belongs " + strings.Join(places, " or ")
}

// nearest returns the candidate that word is most likely a typo of, or "".
func nearest(word string, candidates []string) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	word = fold(word)
	best, bound := "", 3
	for _, candidate := range candidates {
		if len(candidate) > longest {
			continue
		}
		folded := fold(candidate)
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

// fold makes keyFile, key-file and KEY_FILE the same.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}
