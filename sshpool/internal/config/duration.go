package config

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

var (
	bareNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)
	// A space may follow a unit or come before one, but never part two digits.
	durationForm = regexp.MustCompile(`^(?:(\d*\.?\d+) ?d ?)?((?:\d*\.?\d+ ?(?:h|m|s|ms|us|µs|ns) ?)*)$`)
)

// ParseDuration reads Go's durations, and days: "90s", "1h30m", "2d12h". A bare number
// other than 0 is refused, since Slurm reads it as minutes and ssh as seconds.
func ParseDuration(text string) (time.Duration, error) {
	trimmed := strings.TrimSpace(text)
	match := durationForm.FindStringSubmatch(trimmed)
	switch {
	case bareNumber.MatchString(trimmed) && strings.Trim(trimmed, "0.") == "":
		return 0, nil
	case bareNumber.MatchString(trimmed):
		return 0, fmt.Errorf("%s needs a unit: write %[2]ss, %[2]sm or %[2]sh", quote(text), shorten(trimmed))
	case strings.HasPrefix(trimmed, "-"):
		return 0, fmt.Errorf("%s is negative", quote(text))
	case match == nil || trimmed == "":
		return 0, fmt.Errorf("%s is not a duration; write it as in 90s, 10m, 1h30m or 2d", quote(text))
	}
	// The form is right by now, so only an overflow can fail.
	daysAsHours, daysErr := time.ParseDuration("0" + match[1] + "h")
	rest, restErr := time.ParseDuration("0s" + strings.ReplaceAll(match[2], " ", ""))
	if daysErr != nil || restErr != nil || daysAsHours > (math.MaxInt64-rest)/24 {
		return 0, fmt.Errorf("%s is too long", quote(text))
	}
	return daysAsHours*24 + rest, nil
}
