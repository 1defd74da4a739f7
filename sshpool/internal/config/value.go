package config

import "slices"

type kind uint8

const (
	null kind = iota
	scalar
	list
	mapping
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// source is a config file.
type source struct {
	// name is the file as messages show it; folder is what its relative paths start from.
	name, folder string
	// order is its place among the files that were read.
	order int
}

// value is a node of the tree. It is never changed once built, so trees share nodes.
type value struct {
	kind kind
	// key is set on the children of a mapping.
	key string
	// text is a scalar or a null as it was typed. On a host it is the entry that the host
	// came from, which lets a problem with a whole range be reported once.
	text     string
	children []*value
	file     *source
	line     int
}

func (v *value) child(key string) *value {
	if v.kind != mapping {
		return nil
	}
	for _, c := range v.children {
		if c.key == key {
			return c
		}
	}
	return nil
}

// weight is how many values v counts as against [maxValues].
func (v *value) weight() int {
	n := 1 + (len(v.key)+len(v.text))/bytesPerValue
	for _, c := range v.children {
		n += c.weight()
	}
	return n
}

// overlay lays over on base. Mappings merge key by key, down to the given number of
// levels, and keep base's order; anything else is replaced. A mapping survives a null,
// which is what a section becomes when its last line is commented out.
func overlay(base, over *value, levels int) *value {
	if base.kind == mapping && over.kind == null && levels > 0 {
		return base
	}
	if base.kind != mapping || over.kind != mapping || levels == 0 {
		return over
	}
	unused := make(map[string]*value, len(over.children))
	for _, c := range over.children {
		unused[c.key] = c
	}
	merged := *over
	merged.children = slices.Clone(base.children)
	for i, c := range merged.children {
		if winner, ok := unused[c.key]; ok {
			merged.children[i] = overlay(c, winner, levels-1)
			delete(unused, c.key)
		}
	}
	for _, c := range over.children {
		if unused[c.key] != nil {
			merged.children = append(merged.children, c)
		}
	}
	return &merged
}
