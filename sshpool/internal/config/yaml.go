package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pool/pool/internal/parse"
)

// lineError is a problem that ends the reading of a file.
type lineError struct {
	// line is 0 when the whole file is at fault.
	line  int
	cause string
}

func (e *lineError) Error() string { return e.cause }

// converter turns one file's YAML nodes into values.
type converter struct {
	file   *source
	report *report
	// aliased holds the nodes that an alias refers to.
	aliased map[*yaml.Node]bool
}

// parseYAML returns a file's top-level value, without the keys that only hold anchors.
func parseYAML(data []byte, file *source, report *report) (*value, error) {
	for _, mark := range []byte(marks) {
		report.used.marks += bytes.Count(data, []byte{mark})
	}
	if report.used.marks > maxMarks {
		return nil, &lineError{cause: fmt.Sprintf(
			"the config is over the limit of %d punctuation marks (%s); name hosts by ranges such as gpu[01-04]", maxMarks, marks)}
	}
	top, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	c := converter{file: file, report: report, aliased: map[*yaml.Node]bool{}}
	root, err := c.convert(top, "", 0)
	if err != nil {
		return nil, err
	}
	if top.Kind == yaml.MappingNode {
		c.dropAnchorHolders(top, root)
	}
	return root, nil
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	var top *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && top == nil:
			return nil, &lineError{cause: "the file is empty; list the machines under hosts, or run: pool init HOST..."}
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, explainSyntax(err, data)
		case document.Content[0].Tag == "!!null":
		case top != nil:
			return nil, &lineError{document.Line, "a second YAML document begins here; remove the ---, or move the rest to a file and include it"}
		default:
			top = document.Content[0]
		}
	}
}

// dropAnchorHolders lets a file keep shared settings under a key of its own, as in
// "defaults: &defaults". The anchor must be in use, so that a typo is still reported.
func (c *converter) dropAnchorHolders(top *yaml.Node, root *value) {
	holders := map[string]bool{}
	for i := 0; i < len(top.Content); i += 2 {
		if key := top.Content[i].Value; c.aliased[top.Content[i+1]] && !topKeys.has(key) {
			holders[key] = true
		}
	}
	kept := root.children[:0]
	for _, child := range root.children {
		if !holders[child.key] && !strings.HasPrefix(child.key, "x-") && child.key != "$schema" {
			kept = append(kept, child)
		}
	}
	root.children = kept
}

// convert expands aliases as it goes. One that holds itself ends at [maxDepth].
func (c *converter) convert(n *yaml.Node, key string, depth int) (*value, error) {
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
		c.aliased[n] = true
	}
	switch {
	case depth > maxDepth:
		return nil, &lineError{line, fmt.Sprintf("the nesting is deeper than the limit of %d levels, or an alias holds itself", maxDepth)}
	case len(n.Value) > maxText || len(key) > maxText:
		return nil, &lineError{line, fmt.Sprintf("a value is longer than the limit of %d KiB", maxText>>10)}
	case !c.report.used.spend(1 + (len(key)+len(n.Value))/bytesPerValue):
		return nil, &lineError{line, errTooManyValues.Error()}
	case !strings.HasPrefix(n.Tag, "!!") || n.Tag == "!!binary":
		c.report.add(c.file, line, key, fmt.Sprintf("YAML takes %s for a tag; put the value in quotes", parse.Quote(n.Tag)))
	}
	v := &value{kind: scalar, key: key, text: n.Value, file: c.file, line: line}
	switch {
	case n.Kind == yaml.MappingNode:
		v.kind = mapping
		return v, c.fillMapping(v, n, depth)
	case n.Kind == yaml.SequenceNode:
		v.kind = list
		return v, c.fillList(v, n, depth)
	case n.Tag == "!!null":
		v.kind = null
	}
	return v, nil
}

func (c *converter) fillList(v *value, n *yaml.Node, depth int) error {
	v.children = make([]*value, len(n.Content))
	for i, item := range n.Content {
		child, err := c.convert(item, "", depth+1)
		if err != nil {
			return err
		}
		v.children[i] = child
	}
	return nil
}

func (c *converter) fillMapping(v *value, n *yaml.Node, depth int) error {
	if len(n.Content)/2 > maxKeys {
		return &lineError{n.Line, fmt.Sprintf("a mapping has more keys than the limit of %d", maxKeys)}
	}
	lines := make(map[string]int, len(n.Content)/2)
	v.children = make([]*value, 0, len(n.Content)/2)
	var inherited []*value
	for i := 0; i < len(n.Content); i += 2 {
		key, line := n.Content[i], n.Content[i].Line
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		child, err := c.convert(n.Content[i+1], key.Value, depth+1)
		if err != nil {
			return err
		}
		child.line = line
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			c.report.add(c.file, line, v.key, "YAML takes this for a key that is a list or a mapping; put a value that begins with [ or { in quotes")
		case key.Tag == "!!merge":
			inherited = append(inherited, c.mergedIn(child)...)
		case repeated:
			c.report.add(c.file, line, key.Value, fmt.Sprintf("this key is already given on line %d", first))
		default:
			lines[key.Value] = line
			v.children = append(v.children, child)
		}
	}
	for _, child := range inherited {
		if _, taken := lines[child.key]; !taken {
			lines[child.key] = child.line
			v.children = append(v.children, child)
		}
	}
	return nil
}

// mergedIn returns the entries that a "<<" key offers, those that win first.
func (c *converter) mergedIn(v *value) []*value {
	mappings := []*value{v}
	if v.kind == list {
		mappings = v.children
	}
	var entries []*value
	for _, m := range mappings {
		if m.kind != mapping {
			c.report.add(c.file, m.line, "<<", "it takes an alias of a mapping, as in <<: *defaults")
			continue
		}
		entries = append(entries, m.children...)
	}
	return entries
}
