package demand_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/demand"
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

func TestTheCountIsRoundedUpToNodes(t *testing.T) {
	for script, nodes := range map[string]int{"echo 0": 0, "echo '  4'": 1, "printf 5": 2} {
		got, err := demand.Queue{Count: deploy.Shell(script), PerNode: 4}.Demand(t.Context())
		require.NoError(t, err)
		assert.Equal(t, elastic.Demand{MinNodes: nodes, Anonymous: true}, got, script)
	}
}

func TestOnlyOneNumberIsACount(t *testing.T) {
	for script, want := range map[string]string{
		"true":                          `printed ""`,
		"echo -1":                       `printed "-1"`,
		"echo 3 jobs":                   `printed "3 jobs"`,
		"yes 1 | head -c 1000000":       "not a number of tasks",
		"echo 0; echo down >&2; exit 7": "the --demand command failed: exit status 7: down",
	} {
		q := demand.Queue{Count: deploy.Shell(script)}
		_, err := q.Demand(t.Context())
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, q.Retire(t.Context(), "a:1"), want)
	}
}

func TestWithoutAReleaseCommandNodesGoOnlyAtZero(t *testing.T) {
	assert.ErrorIs(t, demand.Queue{Count: deploy.Shell("echo 1")}.Retire(t.Context(), "a:1"), elastic.ErrBusy)
	assert.NoError(t, demand.Queue{Count: deploy.Shell("echo 0")}.Retire(t.Context(), "a:1"))
}

func TestTheReleaseCommandDecidesForEachNode(t *testing.T) {
	q := demand.Queue{Release: deploy.Shell(`case $POOL_NODE_ID in a:1) exit 0;; a:2) exit 1;; *) exit 2;; esac`)}
	assert.NoError(t, q.Retire(t.Context(), "a:1"))
	assert.ErrorIs(t, q.Retire(t.Context(), "a:2"), elastic.ErrBusy)
	assert.EqualError(t, q.Retire(t.Context(), "a:3"), "the --retire command failed: exit status 2")
}

func TestCancellingEndsTheCommandsChildrenToo(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error)
	go func() {
		_, err := demand.Queue{Count: append(deploy.Shell(`sleep 3600 >"$1" & wait`), pipe)}.Demand(ctx)
		failed <- err
	}()
	held, err := os.Open(pipe)
	require.NoError(t, err)
	defer held.Close()
	cancel()
	assert.ErrorIs(t, <-failed, context.Canceled)
	_, err = held.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF, "the child has let go of the pipe")
}
