package config

import "fmt"

// The limits of a config, its includes counted in. They lie far above real use, and keep
// the refusal of any input within a second and 200 MiB.
const (
	// MaxBytes bounds the files' size.
	MaxBytes = 8 << 20
	// MaxMarks bounds YAML's punctuation. The parser builds up to two nodes of 160 bytes
	// for each mark before anything can count them, so size alone bounds nothing.
	MaxMarks = 300_000
	// MaxDepth bounds the nesting of lists and mappings.
	MaxDepth = 32
	// MaxKeys bounds one mapping.
	MaxKeys = 10_000
	// MaxText bounds one scalar. It is also the most that Linux passes as one argument.
	MaxText = 128 << 10
	// MaxValues bounds the values once aliases and ranges are expanded.
	MaxValues = 400_000
	// MaxFiles bounds the files.
	MaxFiles = 64
	// MaxHosts bounds the hosts, and the names in any one range.
	MaxHosts = 20_000
	// MaxWorkers bounds the named workers.
	MaxWorkers = 1000
	// MaxGPUs bounds the cards of one host.
	MaxGPUs = 256
	// MaxProblems bounds the problems that one error lists.
	MaxProblems = 1000
)

const (
	marks = ",:-?[{#"
	// bytesPerValue is how much text counts as one more value, so that an alias of a long
	// text is no cheaper than the work that reading it makes.
	bytesPerValue = 64
	maxNameBytes  = 255
)

var (
	errTooManyValues = fmt.Errorf("with its aliases and ranges expanded, the config is over the limit of %d values", MaxValues)
	errTooManyHosts  = fmt.Errorf("there are more hosts than the limit of %d", MaxHosts)
)

// budget is what a config has used of the limits that span its files.
type budget struct {
	bytes, marks, values int
}

// spend counts n more values, and reports whether they fit.
func (b *budget) spend(n int) bool {
	b.values += n
	return b.values <= MaxValues
}
