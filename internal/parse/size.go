package parse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/pool/pool/elastic"
)

// MaxSize is above any host's disk, and below 32 GiB given in bytes and taken for MiB.
const MaxSize = 16 << 50

var sizeForm = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+)\pZ*(?:([kKmMgGtTpP])[iI]?[bB]?|([bB]))?$`)

// Size reads "64G", "64 GB", "64gib" or "1.5T". Every unit is binary, and a bare
// number is MiB.
func Size(text string) (elastic.Bytes, error) {
	unsigned, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	match := sizeForm.FindStringSubmatch(unsigned)
	if match == nil {
		return 0, fmt.Errorf("%s is not a size; write it as in 512MiB, 64G or 1.5T", Quote(text))
	}
	if negative {
		return 0, fmt.Errorf("%s is negative", Quote(text))
	}
	number, unit, note := match[1], match[2]+match[3], ""
	if unit == "" {
		if strings.Contains(strings.TrimSuffix(number, ".0"), ".") {
			return 0, fmt.Errorf("%s needs a unit, as in 1.5G: a bare number is whole MiB", Quote(text))
		}
		unit, note = "M", " (a bare number is MiB)"
	}
	// RAMInBytes overflows silently, so the amount is held against the limit first.
	one, err := units.RAMInBytes("1" + unit)
	if err != nil {
		return 0, err
	}
	if amount, err := strconv.ParseFloat(number, 64); err != nil || amount*float64(one) > MaxSize {
		return 0, fmt.Errorf("%s is larger than the limit of %v%s", Quote(text), elastic.Bytes(MaxSize), note)
	}
	size, err := units.RAMInBytes(number + unit)
	return elastic.Bytes(size), err
}
