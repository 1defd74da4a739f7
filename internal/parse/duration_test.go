package parse

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestDurationsTakeDaysAndSpaces(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "500ms": 500 * time.Millisecond, "10 s": 10 * time.Second, "1h 30m": 90 * time.Minute,
		"2d": 48 * time.Hour, "1.5d": 36 * time.Hour, ".5d": 12 * time.Hour, "2d12h": 60 * time.Hour,
	} {
		got, err := Duration(text)
		assert.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestBadDurationsSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"30": "write 30s, 30m or 30h", "-1s": "negative", "": "not a duration", "soon": "not a duration",
		"1 0s": "not a duration", "01:30:00": "not a duration", "1d-1h": "not a duration", "1h30": "not a duration",
		"200000d": "too long", "106751d24h": "too long", "9999999999h": "too long",
	} {
		_, err := Duration(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestDaysAddToGosDurations(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		days := rapid.IntRange(0, 10000).Draw(t, "days")
		rest := time.Duration(rapid.Int64Range(0, 1e15).Draw(t, "rest"))
		got, err := Duration(fmt.Sprintf("%dd%v", days, rest))
		require.NoError(t, err)
		require.Equal(t, time.Duration(days)*24*time.Hour+rest, got)
	})
}
