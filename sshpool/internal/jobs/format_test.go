//go:build linux

package jobs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleettest"
	"github.com/pool/pool/sshpool/internal/jobs"
)

// The fixture is one host's spool of format 1, just before a power cut. Of its sweep's six jobs, the first is
// done, the second failed, the third runs, the fourth was stopped, and two wait. Never change it.
func TestASpoolOfFormatOneIsListedRunAndMoved(t *testing.T) {
	fleettest.Run(t, []int{1, 1}, func(t *testing.T, lab *fleettest.Lab) {
		fsys, fixture := lab.Hosts[0].Login("ann").System().Disk, os.DirFS("testdata/spool-v1")
		require.NoError(t, fs.WalkDir(fixture, ".", func(path string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				return disk.MkdirAll(fsys, "/state/pool-1001-jobs/"+strings.TrimPrefix(path, "."), 0o755)
			}
			content, _ := fs.ReadFile(fixture, path)
			return disk.WriteFile(fsys, "/state/pool-1001-jobs/"+path, content, 0o600)
		}))
		var seen sync.Map
		lab.Programs["trial"] = func(p *fakehost.Process) int {
			read := func(path string) string { return p.Host.Files(path)[path] }
			seen.Store(p.Host.Name, strings.Join([]string{p.Args[1], p.Getenv("MODE"), read(p.Getenv("POOL_WORK_DIR") + "/data"), read(p.Getenv("POOL_SECRETS_DIR") + "/token")}, " "))
			p.Sleep(fleettest.Timeout)
			return 0
		}
		summaries, _ := filepath.Glob("testdata/spool-v1/*.json")
		m, id := lab.NewMaster(), jobs.ID{Sweep: strings.TrimSuffix(filepath.Base(summaries[0]), ".json"), Index: jobs.AllJobs}

		assert.Equal(t, record.Counts{record.Done: 4, record.Failed: 1, record.Cancelled: 1}, m.WaitJobs(id))
		all := m.Jobs(id)
		assert.Equal(t, []any{[]string{"fail"}, 2, 3}, []any{all[1].Args, all[1].Attempts, all[1].ExitCode})
		assert.Equal(t, 2, all[2].Attempts)
		for _, host := range []string{"a", "b"} {
			ran, _ := seen.Load(host)
			assert.Equal(t, "caf\xe9 fast shipped hush", ran, host)
		}
	})
}
