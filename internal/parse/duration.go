package parse

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/pool/pool/deploy"
)

var (
	bareNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)
	// A space may follow a unit or come before one, but never part two digits.
	durationForm = regexp.MustCompile(`^(?:(\d*\.?\d+) ?d ?)?((?:\d*\.?\d+ ?(?:h|m|s|ms|us|µs|ns) ?)*)$`)
)

// Duration reads Go's durations, and days: "90s", "1h30m", "2d12h". A bare number
// other than 0 is refused, since Slurm reads it as minutes and ssh as seconds.
func Duration(text string) (time.Duration, error) {
	trimmed := strings.TrimSpace(text)
	match := durationForm.FindStringSubmatch(trimmed)
	switch {
	case bareNumber.MatchString(trimmed) && strings.Trim(trimmed, "0.") == "":
		return 0, nil
	case bareNumber.MatchString(trimmed):
		return 0, fmt.Errorf("%s needs a unit: write %[2]ss, %[2]sm or %[2]sh", Quote(text), Shorten(trimmed))
	case strings.HasPrefix(trimmed, "-"):
		return 0, fmt.Errorf("%s is negative", Quote(text))
	case match == nil || trimmed == "":
		return 0, fmt.Errorf("%s is not a duration; write it as in 90s, 10m, 1h30m or 2d", Quote(text))
	}
	// The form is right by now, so only an overflow can fail.
	daysAsHours, daysErr := time.ParseDuration("0" + match[1] + "h")
	rest, restErr := time.ParseDuration("0s" + strings.ReplaceAll(match[2], " ", ""))
	if daysErr != nil || restErr != nil || daysAsHours > (math.MaxInt64-rest)/24 {
		return 0, fmt.Errorf("%s is too long", Quote(text))
	}
	return daysAsHours*24 + rest, nil
}

// Timeout reads a duration above zero.
func Timeout(text string) (time.Duration, error) {
	return NonZero(Duration, "leave it out for the default")(text)
}

// Grace reads the time between TERM and KILL, where 0 is none and not the default.
func Grace(text string) (time.Duration, error) {
	grace, err := Duration(text)
	if err == nil && grace == 0 {
		return deploy.NoGrace, nil
	}
	return grace, err
}
