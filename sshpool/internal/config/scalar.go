package config

import "github.com/pool/pool/internal/parse"

// Text returns a single value as it was typed.
func (f field) Text() string {
	if f.isNull() {
		return ""
	}
	return f.literal()
}

// literal is Text for places where "~" and "null" are words like any other.
func (f field) literal() string {
	if f.value.kind == list || f.value.kind == mapping {
		f.errorf(`it takes a single value, not %s; put text that holds ": " or begins with [ or { in quotes`, f.value.kind)
		return ""
	}
	return f.value.text
}

// Parse hands a single value to set, and reports its error. A null is left out.
func (f field) Parse(set func(text string) error) {
	text := f.Text()
	if f.value.kind != scalar {
		return
	}
	if err := set(text); err != nil {
		f.errorf("%v", err)
	}
}

// read returns a single value as the parser reads it.
func read[T any](f field, parser parse.Func[T]) T {
	var result T
	f.Parse(parse.Into(&result, parser))
	return result
}
