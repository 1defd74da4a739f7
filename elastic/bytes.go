package elastic

import (
	"strconv"
	"strings"
)

// Bytes is an amount of memory or disk.
type Bytes int64

// The binary units of [Bytes].
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// String gives the amount in its largest whole unit, to one decimal: "1.5 GiB".
func (b Bytes) String() string {
	value, unit := float64(b), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + unit
}
