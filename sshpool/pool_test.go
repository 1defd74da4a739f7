package sshpool

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

func FuzzNodeID(f *testing.F) {
	for _, id := range []string{"a:1", "a:007", ":1", "a:-1", "a:1:2", "a:2147483648"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		host, pid, err := splitID(elastic.NodeID(id))
		if err == nil {
			require.GreaterOrEqual(t, pid, 0)
			require.Regexp(t, "^0*"+strconv.Itoa(pid)+"$", strings.TrimPrefix(id, host+":"))
		}
	})
}

func TestAClockThatIsHoursOffIsOnlyAWarning(t *testing.T) {
	assert.Empty(t, compareClock(5*time.Second).Problem)
	finding := compareClock(-3 * time.Hour)
	assert.True(t, finding.Minor)
	assert.Contains(t, finding.Problem, "3h0m0s")
}
