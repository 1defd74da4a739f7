package surface

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The steps of a [Key]'s path that are not keys themselves.
const (
	// AnyItem leads into a list.
	AnyItem = "[]"
	// AnyName leads into a mapping whose keys the user chooses.
	AnyName = "*"
)

// Key is a key of the config file.
type Key struct {
	// Path leads to it from the top of the file, as in workers, *, files, [], path.
	Path []string
	// Choices are the fixed values that it takes, such as "spread".
	Choices []any
	// Examples are the schema's.
	Examples []any
}

func (k Key) String() string { return JoinPath(k.Path) }

// JoinPath writes a key's path as in "workers.*.files[].path".
func JoinPath(path []string) string {
	return strings.ReplaceAll(strings.Join(path, "."), "."+AnyItem, AnyItem)
}

// schema is the part of JSON Schema that says which keys and values there are.
type schema struct {
	Ref        string             `json:"$ref"`
	Defs       map[string]*schema `json:"$defs"`
	Properties map[string]*schema `json:"properties"`
	Additional *schema            `json:"additionalProperties"`
	Items      *schema            `json:"items"`
	AnyOf      []*schema          `json:"anyOf"`
	OneOf      []*schema          `json:"oneOf"`
	AllOf      []*schema          `json:"allOf"`
	Enum       []any              `json:"enum"`
	Const      any                `json:"const"`
	Examples   []any              `json:"examples"`
}

// UnmarshalJSON also takes the schemas true and false, which name no keys.
func (s *schema) UnmarshalJSON(text []byte) error {
	if string(text) == "true" || string(text) == "false" {
		return nil
	}
	type plain schema
	return json.Unmarshal(text, (*plain)(s))
}

// ReadKeys lists the keys of a pool.schema.json, once for each path at which they may be written.
func ReadKeys(text []byte) ([]Key, error) {
	var root schema
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("reading the schema: %w", err)
	}
	return root.keysBelow(nil, &root), nil
}

// forms lists a schema, and all those that it refers to or offers as alternatives.
func (s *schema) forms(root *schema) []*schema {
	if s == nil {
		return nil
	}
	forms := []*schema{s}
	forms = append(forms, root.Defs[strings.TrimPrefix(s.Ref, "#/$defs/")].forms(root)...)
	for _, alternative := range slices.Concat(s.AnyOf, s.OneOf, s.AllOf) {
		forms = append(forms, alternative.forms(root)...)
	}
	return forms
}

func (s *schema) keysBelow(path []string, root *schema) []Key {
	into := func(step string) []string { return slices.Concat(path, []string{step}) }
	var keys []Key
	for _, form := range s.forms(root) {
		for _, name := range slices.Sorted(maps.Keys(form.Properties)) {
			property := form.Properties[name]
			keys = append(keys, Key{Path: into(name), Choices: property.choices(root), Examples: property.Examples})
			keys = append(keys, property.keysBelow(into(name), root)...)
		}
		keys = append(keys, form.Items.keysBelow(into(AnyItem), root)...)
		keys = append(keys, form.Additional.keysBelow(into(AnyName), root)...)
	}
	return keys
}

// choices leaves out null, which stands for a key that is written with no value.
func (s *schema) choices(root *schema) []any {
	var choices []any
	for _, form := range s.forms(root) {
		for _, value := range slices.Concat(form.Enum, []any{form.Const}) {
			if value != nil {
				choices = append(choices, value)
			}
		}
	}
	return choices
}

// Keys describes the keys of a schema, with their fixed values.
func Keys(keys []Key) Surface {
	s := Surface{}
	for _, key := range keys {
		name := "config key " + key.String()
		s.Add(name)
		for _, choice := range key.Choices {
			s.Add(name, fmt.Sprintf("takes %#v", choice))
		}
	}
	return s
}
