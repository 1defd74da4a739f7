package config

import (
	"fmt"
	"iter"
	"strings"
)

// Field is a value of the config under its full key, such as "hosts.big.memory". Each
// method that reads it reports what is wrong and returns the zero value, which is also
// what it returns for a null.
type Field struct {
	value  *value
	path   string
	report *Report
}

// Errorf reports that the field's value cannot be used.
func (f Field) Errorf(format string, args ...any) {
	if f.report.overflow {
		return
	}
	f.report.unread[f.path] = true
	f.report.add(f.value.file, f.value.line, f.path, fmt.Sprintf(format, args...))
}

// Blame reports a problem, in the form "key: cause", that a check found in what was read
// from this mapping. It points at that key's line. A key that could not be read is not
// blamed again for the zero value that it left.
func (f Field) Blame(problem string) {
	key, cause, _ := strings.Cut(problem, ": ")
	at := Field{f.value, f.join(key), f.report}
	if child := f.value.child(key); child != nil {
		at.value = child
	}
	if !f.report.unread[at.path] && !f.report.unread[f.path] {
		f.report.add(at.value.file, at.value.line, at.path, cause)
	}
}

// IsNull reports whether the field is left empty, which means its default.
func (f Field) IsNull() bool { return f.value.kind == null }

// Is reports whether the field is that word, in any letter case.
func (f Field) Is(word string) bool {
	return f.value.kind == scalar && strings.EqualFold(strings.TrimSpace(f.value.text), word)
}

func (f Field) join(key string) string {
	if f.path == "" {
		return shorten(key)
	}
	return f.path + "." + shorten(key)
}

func (f Field) at(child *value) Field { return Field{child, f.join(child.key), f.report} }

// entries yields a mapping's keys, whatever they are.
func (f Field) entries() iter.Seq2[string, Field] {
	return func(yield func(string, Field) bool) {
		if f.value.kind != mapping {
			if !f.IsNull() {
				f.Errorf(`it takes "key: value" pairs, with a space after each colon, not %s`, f.value.kind)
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

// Keys yields those of a mapping's keys that are in the set, and reports the others.
func (f Field) Keys(set *KeySet) iter.Seq2[string, Field] {
	return func(yield func(string, Field) bool) {
		for key, child := range f.entries() {
			if set.has(key) {
				if !yield(key, child) {
					return
				}
			} else if !f.report.overflow && !f.report.unread[child.path] {
				child.Errorf("unknown key; %s", set.advice(key))
			}
		}
	}
}

// Items yields the items of a list. Anything else counts as a list of one.
func (f Field) Items() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		if f.value.kind != list {
			if !f.IsNull() {
				yield(f)
			}
			return
		}
		for _, child := range f.value.children {
			if !yield(Field{child, f.path, f.report}) {
				return
			}
		}
	}
}

// spend counts the values that expanding the field makes, and reports whether they fit.
// Only the field that crosses the limit is blamed.
func (f Field) spend(values int) bool {
	fitted := f.report.used.spend(0)
	fits := f.report.used.spend(values)
	if fitted && !fits {
		f.Errorf("%v", errTooManyValues)
	}
	return fits
}
