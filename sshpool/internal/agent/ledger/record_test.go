//go:build linux

package ledger

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARecordThatDescribesNoNodeIsDamaged(t *testing.T) {
	l := openFixture(t)
	for _, content := range []string{"", "\x00\x00\x00", `{"version":1,"claim":{"tok`, `{"claim":{"token":"` + endedToken + `"}}`} {
		require.NoError(t, os.WriteFile(l.recordPath(endedToken), []byte(content), 0o600))
		_, err := l.Record(endedToken)
		assert.ErrorIs(t, err, ErrDamaged, "%q", content)
	}
	assert.Equal(t, 26738, l.IDOf(endedToken))
}

func TestARecordThatIsOverwrittenInPlaceIsWholeWhetherItGrowsOrShrinks(t *testing.T) {
	l := openFixture(t)
	rec, err := l.Record(endedToken)
	require.NoError(t, err)
	for _, reason := range []string{strings.Repeat("long ", 100), "short"} {
		rec.End.Reason = reason
		require.NoError(t, l.overwrite(l.recordPath(endedToken), rec))
		stored, err := l.Record(endedToken)
		require.NoError(t, err)
		assert.Equal(t, reason, stored.End.Reason)
	}
}

func TestPuttingARecordBringsBackItsID(t *testing.T) {
	l := openFixture(t)
	rec, err := l.Record(endedToken)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(l.Dir))
	require.NoError(t, l.PutRecord(rec))
	assert.True(t, l.HasRecord(endedToken, 26738))
}

func TestANodeIsSparedUntilItsRunIsDoneOrHasLongBeenSilent(t *testing.T) {
	l := openFixture(t)
	rec, err := l.Record(endedToken)
	require.NoError(t, err)
	assert.Zero(t, l.SparedFor(rec.Claim))
	require.NoError(t, l.Spare(endedToken))
	assert.Positive(t, l.SparedFor(rec.Claim))

	require.NoError(t, os.Chtimes(filepath.Join(l.NodeDir(endedToken), sparedFile), time.Time{}, time.Now().Add(-time.Hour)))
	assert.Zero(t, l.SparedFor(rec.Claim))
	require.NoError(t, l.Spare(endedToken))
	assert.Positive(t, l.SparedFor(rec.Claim))
	require.NoError(t, l.EndSparing(endedToken))
	assert.Zero(t, l.SparedFor(rec.Claim))
}
