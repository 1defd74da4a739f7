package config

import (
	"fmt"
	"iter"
	"strings"

	"github.com/pool/pool/internal/parse"
)

// field is a value of the config under its full key, such as "hosts.big.memory". Each
// method that reads it reports what is wrong and returns the zero value, which is also
// what it returns for a null.
type field struct {
	value  *value
	path   string
	report *report
}

// errorf reports that the field's value cannot be used.
func (f field) errorf(format string, args ...any) {
	if f.report.overflow {
		return
	}
	f.report.unread[f.path] = true
	f.report.add(f.value.file, f.value.line, f.path, fmt.Sprintf(format, args...))
}

// blame reports a problem, in the form "key: cause", that a check found in what was read
// from this mapping. It points at that key's line. A key that could not be read is not
// blamed again for the zero value that it left.
func (f field) blame(problem string) {
	key, cause, _ := strings.Cut(problem, ": ")
	at := field{f.value, f.join(key), f.report}
	if child := f.value.child(key); child != nil {
		at.value = child
	}
	if !f.report.unread[at.path] && !f.report.unread[f.path] {
		f.report.add(at.value.file, at.value.line, at.path, cause)
	}
}

// isNull reports whether the field is left empty, which means its default.
func (f field) isNull() bool { return f.value.kind == null }

// is reports whether the field is that word, in any letter case.
func (f field) is(word string) bool {
	return f.value.kind == scalar && parse.Is(f.value.text, word)
}

func (f field) join(key string) string {
	if f.path == "" {
		return parse.Shorten(key)
	}
	return f.path + "." + parse.Shorten(key)
}

func (f field) at(child *value) field { return field{child, f.join(child.key), f.report} }

// entries yields a mapping's keys, whatever they are.
func (f field) entries() iter.Seq2[string, field] {
	return func(yield func(string, field) bool) {
		if f.value.kind != mapping {
			if !f.isNull() {
				f.errorf(`it takes "key: value" pairs, with a space after each colon, not %s`, f.value.kind)
			}
			return
		}
		for _, child := range f.value.children {
			if !yield(child.key, f.at(child)) {
				return
			}
		}
	}
}

// keys yields those of a mapping's keys that are in the set, and reports the others.
func (f field) keys(set *keySet) iter.Seq2[string, field] {
	return func(yield func(string, field) bool) {
		for key, child := range f.entries() {
			if set.has(key) {
				if !yield(key, child) {
					return
				}
			} else if !f.report.overflow && !f.report.unread[child.path] {
				child.errorf("unknown key; %s", set.advice(key))
			}
		}
	}
}

// items yields the items of a list. Anything else counts as a list of one.
func (f field) items() iter.Seq[field] {
	return func(yield func(field) bool) {
		if f.value.kind != list {
			if !f.isNull() {
				yield(f)
			}
			return
		}
		for _, child := range f.value.children {
			if !yield(field{child, f.path, f.report}) {
				return
			}
		}
	}
}

// spend counts the values that expanding the field makes, and reports whether they fit.
// Only the field that crosses the limit is blamed.
func (f field) spend(values int) bool {
	fitted := f.report.used.spend(0)
	fits := f.report.used.spend(values)
	if fitted && !fits {
		f.errorf("%v", errTooManyValues)
	}
	return fits
}
