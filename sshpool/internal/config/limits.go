package config

import "fmt"

// The limits of a config, its includes counted in. They lie far above real use, and keep
// the refusal of any input within a second and 200 MiB.
const (
	// maxBytes bounds the files' size.
	maxBytes = 8 << 20
	// maxMarks bounds YAML's punctuation. The parser builds up to two nodes of 160 bytes
	// for each mark before anything can count them, so size alone bounds nothing.
	maxMarks = 300_000
	// maxDepth bounds the nesting of lists and mappings.
	maxDepth = 32
	// maxKeys bounds one mapping.
	maxKeys = 10_000
	// maxText bounds one scalar. It is also the most that Linux passes as one argument.
	maxText = 128 << 10
	// maxValues bounds the values once aliases and ranges are expanded.
	maxValues = 400_000
	// maxFiles bounds the files.
	maxFiles = 64
	// maxWorkers bounds the named workers.
	maxWorkers = 1000
	// maxGPUs bounds the cards of one host.
	maxGPUs = 256
)

const (
	marks = ",:-?[{#"
	// bytesPerValue is how much text counts as one more value, so that an alias of a long
	// text is no cheaper than the work that reading it makes.
	bytesPerValue = 64
)

var errTooManyValues = fmt.Errorf("with its aliases and ranges expanded, the config is over the limit of %d values", maxValues)

// budget is what a config has used of the limits that span its files.
type budget struct {
	bytes, marks, values int
}

// spend counts n more values, and reports whether they fit.
func (b *budget) spend(n int) bool {
	b.values += n
	return b.values <= maxValues
}
