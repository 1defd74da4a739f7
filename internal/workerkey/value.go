package workerkey

import (
	"fmt"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
)

// Value is the form of a key's value, bound to the field of a worker that takes it.
type Value struct {
	// Form names it in the schema's $defs.
	Form string
	// Operand names the flag's value, as in SIZE. It is empty for a switch.
	Operand string
	// Words are the fixed words that it takes, beside its Form.
	Words []string
	// Adds is set if the flag may be repeated, and adds to the file's entries.
	Adds bool
	// Set takes the flag's text.
	Set func(text string) error
	// read is nil for a single value, whose text in the file goes to Set as well.
	read func(Field)
}

// Read takes the value from a config file.
func (v Value) Read(f Field) {
	if v.read != nil {
		v.read(f)
	} else {
		f.Parse(v.Set)
	}
}

func single[T any](form, operand string, target *T, read parse.Func[T], words ...string) Value {
	return Value{Form: form, Operand: operand, Words: words, Set: parse.Into(target, read)}
}

func toggle(target *bool) Value { return single("boolean", "", target, parse.Bool) }

// negated is for a key that is true by default, and a flag that says the opposite.
func negated(target *bool) Value {
	v := toggle(target)
	v.read = func(f Field) { f.Parse(parse.Into(target, parse.Not)) }
	return v
}

func count(target *int) Value { return single("count", "N", target, parse.Count) }

func size(target *elastic.Bytes) Value { return single("size", "SIZE", target, parse.Size) }

func duration(target *time.Duration, read parse.Func[time.Duration], words ...string) Value {
	return single("duration", "DURATION", target, read, words...)
}

func text(operand string, target *string) Value {
	return single("text", operand, target, func(text string) (string, error) { return text, nil })
}

func cpuRange(r *elastic.Request) Value {
	return Value{Form: "cpuRange", Operand: "N", Set: func(text string) (err error) {
		r.CPU, r.MaxCPU, err = parse.CPU(text)
		return err
	}}
}

func readPort(text string) (int, error) {
	if parse.Is(text, "auto") {
		return deploy.AutoPort, nil
	}
	port, err := parse.Port(text)
	if err != nil {
		// With a port of some kind, a file's ready does not report a missing one as well.
		return deploy.AutoPort, fmt.Errorf("%w; auto takes any free one", err)
	}
	return port, nil
}

func restart(target *deploy.Restart) Value {
	words := []string{"never", string(deploy.RestartOnFailure), string(deploy.RestartAlways)}
	read := func(text string) (deploy.Restart, error) {
		// Tools that follow YAML 1.1 write "no" back as "false".
		if parse.Is(text, "never") || parse.Is(text, "no") || parse.Is(text, "false") {
			return deploy.RestartNever, nil
		}
		return parse.Choice[deploy.Restart](words...)(text)
	}
	return single("no", "WHEN", target, read, words...)
}
