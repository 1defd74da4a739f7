// Package surface describes what one build of pool offers to its users, such as its flags, config
// keys and JSON fields, and finds what a later build no longer offers. It runs nothing: the tests of
// make compat hand it each build's source and output.
package surface

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Surface maps each thing that a build offers, such as "flag --count of pool start", to the
// traits that a user may rely on, such as "takes a value".
type Surface map[string][]string

// Add records a thing, and adds to the traits that it has so far.
func (s Surface) Add(name string, traits ...string) {
	all := slices.Concat(s[name], traits)
	slices.Sort(all)
	s[name] = slices.Compact(all)
}

// Breaks has a sentence for each released thing that is gone today or has lost a trait, in the
// order of their names. New things and new traits break nothing.
func Breaks(released, today Surface) []string {
	var breaks []string
	for _, name := range slices.Sorted(maps.Keys(released)) {
		traits, found := today[name]
		if !found {
			breaks = append(breaks, name+" is gone")
			continue
		}
		lost := without(released[name], traits)
		if len(lost) == 0 {
			continue
		}
		sentence := fmt.Sprintf("%s no longer %s", name, strings.Join(lost, ", nor "))
		gained := without(traits, released[name])
		if len(gained) > 0 {
			sentence += "; today it " + strings.Join(gained, ", and ")
		}
		breaks = append(breaks, sentence)
	}
	return breaks
}

func without(all, unwanted []string) []string {
	var rest []string
	for _, trait := range all {
		if !slices.Contains(unwanted, trait) {
			rest = append(rest, trait)
		}
	}
	return rest
}
