//go:build engines && linux

package engines

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The ports are Dask's usual ones, as the tests have a network to themselves.
const (
	scheduler = "127.0.0.1:8786"
	dashboard = "http://127.0.0.1:8787"
)

func (l *lab) startScheduler(env ...string) *process {
	p := l.start(append(env, "DASK_TEMPORARY_DIRECTORY="+l.dir), filepath.Join(l.bin, "dask"), "scheduler", "--host", scheduler, "--dashboard-address", "127.0.0.1:8787")
	l.await("the scheduler listens", func() bool { return strings.Contains(p.stderr(), "Scheduler at") })
	return p
}

// busyHosts are those on which a task has begun.
func (l *lab) busyHosts() (hosts []string) {
	marks, err := filepath.Glob(filepath.Join(l.dir, "began-*"))
	require.NoError(l, err)
	for _, mark := range marks {
		hosts = append(hosts, strings.TrimPrefix(filepath.Base(mark), "began-"))
	}
	return hosts
}

func TestDaskGrowsFromZeroSurvivesAHostAndReturnsToZero(t *testing.T) {
	l := newLab(t, "Dask", "head.lab.example:8786", scheduler)
	autoscale := []string{"autoscale", "dask", "--dask", dashboard, "--max", "2", "--idle", "2s", "--lease", "10s", "--grace", "2s"}

	plain := l.startScheduler()
	refused := l.pool(autoscale...)
	require.Error(t, refused.wait())
	advice := regexp.MustCompile(`(DASK_\w+)='(.*)' dask scheduler`).FindStringSubmatch(refused.stderr())
	require.NotNil(t, advice, "the error says how to turn the API on")
	require.NoError(t, plain.Process.Kill())
	require.Error(t, plain.wait())

	running := l.startScheduler(advice[1] + "=" + advice[2])
	scaler := l.pool(autoscale...)
	assert.Empty(t, l.nodes("--all"))
	client := l.start(nil, filepath.Join(l.bin, "python"), l.script("dask_squares.py"), scheduler, l.dir)
	l.await("tasks run on two hosts", func() bool { return len(l.busyHosts()) == 2 })
	l.await("both starts are over", func() bool { return strings.Count(scaler.stderr(), "started node") == 2 })

	lost := l.hosts[l.busyHosts()[0]]
	lost.Stop()
	l.await("the lost node is replaced", func() bool { return strings.Count(scaler.stderr(), "started node") == 3 })
	l.await("its replacement has joined", func() bool { return strings.Count(running.stderr(), "Register worker") == 3 })
	require.NoError(t, os.WriteFile(filepath.Join(l.dir, "go-on"), nil, 0o600))
	assert.Equal(t, "2646700", client.output(), "the sum of the squares below 200")

	lost.Restart()
	l.await("the pool is empty", func() bool { return len(l.nodes()) == 0 })
	assert.Equal(t, 2, strings.Count(running.stderr(), "Retired worker"))
	assert.Equal(t, 2, strings.Count(scaler.stderr(), "it is idle"))
	assert.NotContains(t, scaler.stderr(), "cannot")
	require.NoError(t, scaler.Process.Signal(os.Interrupt))
	scaler.output()
}
