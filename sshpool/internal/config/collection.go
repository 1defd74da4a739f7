package config

import (
	"strings"

	"github.com/pool/pool/deploy"
)

// Texts reads a list of texts. A single one counts as a list of one.
func (f Field) Texts() []string {
	var texts []string
	for item := range f.Items() {
		texts = append(texts, item.literal())
	}
	return texts
}

// Arguments is Texts, but refuses a single text that looks like several arguments.
func (f Field) Arguments() []string {
	if f.value.kind == scalar && len(strings.Fields(f.value.text)) > 1 {
		f.Errorf("no shell splits this into arguments; write a list, as in [--threads, 4]")
		return nil
	}
	return f.Texts()
}

// Command reads a string for sh, or a list to execute as it stands.
func (f Field) Command() []string {
	if f.value.kind != scalar {
		return f.Texts()
	}
	if strings.TrimSpace(f.value.text) == "" {
		return nil
	}
	return deploy.Shell(f.value.text)
}

// Pairs reads labels, tags or an environment. A key with nothing after it has the empty
// text; one set to null is left out, which undoes an included file's.
func (f Field) Pairs() map[string]string {
	var pairs map[string]string
	for key, entry := range f.entries() {
		text := entry.literal()
		if entry.IsNull() && strings.EqualFold(text, "null") {
			continue
		}
		if entry.IsNull() && text == "" && strings.ContainsAny(key, ":=") {
			entry.Errorf(`write it as "key: value", with a space after the colon`)
			continue
		}
		if pairs == nil {
			pairs = make(map[string]string, len(f.value.children))
		}
		pairs[key] = text
	}
	return pairs
}
