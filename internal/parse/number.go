package parse

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Count reads a whole number, in decimal only: 010 is ten.
func Count(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 32)
	switch {
	case n < 0:
		return 0, fmt.Errorf("%s is negative", Quote(text))
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is too large", Quote(text))
	case err != nil:
		return 0, fmt.Errorf("%s is not a whole number", Quote(text))
	}
	return int(n), nil
}

// Positive reads a whole number above zero.
func Positive(text string) (int, error) { return NonZero(Count, "write 1 or more")(text) }

// Port reads a TCP port.
func Port(text string) (int, error) {
	port, err := Count(text)
	if err != nil || port < 1 || port > 65535 {
		return 0, fmt.Errorf("%s is not a port from 1 to 65535", Quote(text))
	}
	return port, nil
}

// CPU reads a number of CPUs, for which most is 0, or a range such as "2-8".
func CPU(text string) (least, most int, err error) {
	low, high, isRange := strings.Cut(text, "-")
	least, err = Count(low)
	if err == nil && isRange {
		most, err = Count(high)
	}
	switch {
	case err != nil:
		return 0, 0, fmt.Errorf("%s is neither a number of CPUs nor a range such as 2-8", Quote(text))
	case least == 0:
		return 0, 0, fmt.Errorf("%s is too few: a node takes at least one CPU", Quote(text))
	case isRange && most < least:
		return 0, 0, fmt.Errorf("the range %s runs backwards", Quote(text))
	}
	return least, most, nil
}
