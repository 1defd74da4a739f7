package surface

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// JSON describes the fields in samples of one output, such as "pool ps --json". A field's traits
// are its type, and that it was never null or never left out, if so.
func JSON(output string, samples ...[]byte) (Surface, error) {
	values := make([]any, len(samples))
	for i, sample := range samples {
		if err := json.Unmarshal(sample, &values[i]); err != nil {
			return nil, fmt.Errorf("%s gave no JSON: %w", output, err)
		}
	}
	s := Surface{}
	s.addInside(output, "", values)
	return s, nil
}

// addInside records the fields and items of all the values that were seen at one path.
func (s Surface) addInside(output, path string, values []any) {
	objects := 0
	fields := map[string][]any{}
	var items []any
	for _, value := range values {
		switch value := value.(type) {
		case map[string]any:
			objects++
			for key, field := range value {
				fields[key] = append(fields[key], field)
			}
		case []any:
			items = append(items, value...)
		}
	}
	for key, seen := range fields {
		traits := typeTraits(seen)
		if len(seen) == objects {
			traits = append(traits, "is always there")
		}
		s.Add(FieldName(output, path+"."+key), traits...)
		s.addInside(output, path+"."+key, seen)
	}
	if len(items) > 0 {
		s.Add(FieldName(output, path+"[]"), typeTraits(items)...)
		s.addInside(output, path+"[]", items)
	}
}

// FieldName is the name in a [Surface] of the field at a path such as ".nodes[].id".
func FieldName(output, path string) string { return "JSON field " + path + " of " + output }

// typeTraits joins the types into one trait, so that a field which gains a second type has changed.
func typeTraits(values []any) []string {
	types := map[string]bool{}
	for _, value := range values {
		types[typeOf(value)] = true
	}
	var traits []string
	if !types["null"] {
		traits = append(traits, "is never null")
	}
	delete(types, "null")
	if len(types) > 0 {
		traits = append(traits, "is "+strings.Join(slices.Sorted(maps.Keys(types)), " or "))
	}
	return traits
}

func typeOf(value any) string {
	switch value := value.(type) {
	case bool:
		return "a boolean"
	case float64:
		return "a number"
	case string:
		if _, err := time.Parse(time.RFC3339, value); err == nil {
			return "a time"
		}
		return "a string"
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	}
	return "null"
}
