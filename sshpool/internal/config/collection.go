package config

import (
	"strings"

	"github.com/pool/pool/deploy"
)

// texts reads a list of texts. A single one counts as a list of one.
func (f field) texts() []string {
	var texts []string
	for item := range f.items() {
		texts = append(texts, item.literal())
	}
	return texts
}

// arguments is texts, but refuses a single text that looks like several arguments.
func (f field) arguments() []string {
	if f.value.kind == scalar && len(strings.Fields(f.value.text)) > 1 {
		f.errorf("no shell splits this into arguments; write a list, as in [--threads, 4]")
		return nil
	}
	return f.texts()
}

// Command reads a string for sh, or a list to execute as it stands.
func (f field) Command() []string {
	if f.value.kind != scalar {
		return f.texts()
	}
	if strings.TrimSpace(f.value.text) == "" {
		return nil
	}
	return deploy.Shell(f.value.text)
}

// Pairs reads labels, tags or an environment. A key with nothing after it has the empty
// text; one set to null is left out, which undoes an included file's.
func (f field) Pairs() map[string]string {
	var pairs map[string]string
	for key, entry := range f.entries() {
		text := entry.literal()
		if entry.isNull() && strings.EqualFold(text, "null") {
			continue
		}
		if entry.isNull() && text == "" && strings.ContainsAny(key, ":=") {
			entry.errorf(`write it as "key: value", with a space after the colon`)
			continue
		}
		if pairs == nil {
			pairs = make(map[string]string, len(f.value.children))
		}
		pairs[key] = text
	}
	return pairs
}
