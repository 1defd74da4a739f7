package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMomentIsADateOrHowLongAgo(t *testing.T) {
	nine := time.Date(2030, 1, 31, 9, 0, 0, 0, time.Local)
	for text, want := range map[string]time.Time{
		"2030-01-31T09:00":          nine,
		"2030-01-31 09:00:00":       nine,
		"2030-01-31":                time.Date(2030, 1, 31, 0, 0, 0, 0, time.Local),
		"2030-01-31T09:00:00+02:00": time.Date(2030, 1, 31, 7, 0, 0, 0, time.UTC),
	} {
		got, err := parseMoment(text)
		require.NoError(t, err)
		assert.True(t, want.Equal(got), "%s gave %v", text, got)
	}
	got, err := parseMoment("2d")
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(-48*time.Hour), got, time.Hour)
	for _, text := range []string{"", "5", "-2h", "yesterday", "31/01/2030"} {
		_, err := parseMoment(text)
		assert.Error(t, err, text)
	}
}
