package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// JSON writes v and a newline: indented, or else on one line. It also escapes the control
// characters that JSON allows in a string, so the values survive and a terminal is safe.
func JSON(w io.Writer, v any, indent bool) error {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if indent {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var safe bytes.Buffer
	for _, r := range plain.String() {
		if r != '\n' && active(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}

// OrEmpty keeps a list from being null in JSON.
func OrEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
