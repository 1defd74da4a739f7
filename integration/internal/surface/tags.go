package surface

import (
	"go/ast"
	"io/fs"
	"reflect"
	"slices"
	"strings"
)

// Tag is the JSON name of a field of an exported struct in a public package.
type Tag struct {
	// Type is the struct with its package's folder, as in "elastic.Node".
	Type string
	Name string
	// Optional is set on a field that is left out when it is empty.
	Optional bool
}

// ReadTags finds the tags in a module's source. apidiff does not compare them, though a program
// that encodes these types relies on them.
func ReadTags(source fs.FS) ([]Tag, error) {
	var tags []Tag
	err := parseTree(source, ".", func(folder string, file *ast.File) {
		if file.Name.Name == "main" || slices.Contains(strings.Split(folder, "/"), "internal") {
			return
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.TypeSpec)
			if ok && spec.Name.IsExported() {
				tags = append(tags, tagsOf(folder+"."+spec.Name.Name, spec.Type)...)
			}
		}
	})
	return tags, err
}

func tagsOf(typeName string, definition ast.Expr) []Tag {
	structure, ok := definition.(*ast.StructType)
	if !ok {
		return nil
	}
	var tags []Tag
	for _, field := range structure.Fields.List {
		parts := strings.Split(reflect.StructTag(stringIn(field.Tag)).Get("json"), ",")
		name, options := parts[0], parts[1:]
		if name == "" || name == "-" {
			continue
		}
		optional := slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
		tags = append(tags, Tag{Type: typeName, Name: name, Optional: optional})
	}
	return tags
}

// Tags describes the JSON fields of the public types.
func Tags(tags []Tag) Surface {
	s := Surface{}
	for _, tag := range tags {
		name := FieldName(tag.Type, "."+tag.Name)
		s.Add(name)
		if !tag.Optional {
			s.Add(name, "is always there")
		}
	}
	return s
}
