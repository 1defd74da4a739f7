package config

import (
	"fmt"
	"strings"
)

// ParseCPU reads a number of CPUs, for which most is 0, or a range such as "2-8".
func ParseCPU(text string) (least, most int, err error) {
	low, high, isRange := strings.Cut(text, "-")
	least, err = parseCount(low)
	if err == nil && isRange {
		most, err = parseCount(high)
	}
	switch {
	case err != nil:
		return 0, 0, fmt.Errorf("%s is neither a number of CPUs nor a range such as 2-8", quote(text))
	case least == 0:
		return 0, 0, fmt.Errorf("%s is too few: a node takes at least one CPU", quote(text))
	case isRange && most < least:
		return 0, 0, fmt.Errorf("the range %s runs backwards", quote(text))
	}
	return least, most, nil
}
