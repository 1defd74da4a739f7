//go:build linux

package install

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
	_ "github.com/pool/pool/sshpool" // This has go test fetch the modules that a desk cannot.
)

const (
	module = "github.com/pool/pool"
	// patience covers a cold build on a busy machine.
	patience = 5 * time.Minute
	// announcement is logged when the agent has to be built.
	announcement = "building the agent"
)

// desk is a user's folder outside the checkout, and their environment.
type desk struct {
	t   *testing.T
	dir string
	env []string
}

// newDesk has a new home, and so no agent in its cache. It has Go, with the caches of whoever
// runs the test, and may download nothing.
func newDesk(t *testing.T) *desk {
	t.Helper()
	home := t.TempDir()
	d := &desk{t: t, dir: t.TempDir(), env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CACHE_HOME=" + filepath.Join(home, "cache"),
		"GOCACHE=" + goSetting(t, "GOCACHE"), "GOMODCACHE=" + goSetting(t, "GOMODCACHE"), "GOPROXY=off", "GOSUMDB=off",
	}}
	// Its uploader would outlive the test, and write to the home while that is removed.
	d.run("go", "telemetry", "off")
	return d
}

func goSetting(t *testing.T, name string) string {
	t.Helper()
	value, err := exec.Command("go", "env", name).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(value))
}

func checkout(t *testing.T) string { return filepath.Dir(goSetting(t, "GOMOD")) }

func (d *desk) with(env ...string) *desk {
	return &desk{t: d.t, dir: d.dir, env: slices.Concat(d.env, env)}
}

// withoutGo has nothing at all on its PATH.
func (d *desk) withoutGo() *desk { return d.with("PATH=" + d.t.TempDir()) }

// withHost writes a pool.yaml for a new sshd, which has no agent yet.
func (d *desk) withHost() *desk {
	d.t.Helper()
	lab := sshdlab.New(d.t)
	server := lab.Start(sshdlab.Options{})
	d.write("pool.yaml", fmt.Sprintf(`
ssh: {config: none, user: %q, key_file: %q, known_hosts: %q}
hosts:
  - {name: a, hostname: %q, port: %d, state_dir: %q, cpu: 1, gpus: 0}
`, lab.User, lab.KeyFile, lab.KnownHosts, server.Host, server.Port, filepath.Join(server.Dir, "state")))
	return d
}

func (d *desk) path(name string) string { return filepath.Join(d.dir, name) }

func (d *desk) write(name, text string) {
	d.t.Helper()
	require.NoError(d.t, os.WriteFile(d.path(name), []byte(text), 0o600))
}

func (d *desk) try(program string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	var out, log bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = d.dir, d.env, &out, &log, 10*time.Second
	err = cmd.Run()
	return strings.TrimSpace(out.String()), log.String(), err
}

func (d *desk) run(program string, args ...string) (stdout, stderr string) {
	d.t.Helper()
	stdout, stderr, err := d.try(program, args...)
	require.NoError(d.t, err, "%s %q\n%s", program, args, stderr)
	return stdout, stderr
}

// newModule makes the desk a module that imports the checkout, from folders of testdata.
func (d *desk) newModule(sources ...string) {
	d.t.Helper()
	for _, source := range sources {
		require.NoError(d.t, os.CopyFS(d.dir, os.DirFS(filepath.Join("testdata", source))))
	}
	// With the checkout's requirements and sums, Go has no other module to look up.
	d.run("cp", filepath.Join(checkout(d.t), "go.mod"), filepath.Join(checkout(d.t), "go.sum"), ".")
	d.run("go", "mod", "edit", "-module=master", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout(d.t))
}

// runMaster runs a build of testdata/plain, and returns its log.
func (d *desk) runMaster(program string) string {
	d.t.Helper()
	stdout, stderr := d.run(program)
	require.Regexp(d.t, `^running [1-9]\d*$`, stdout)
	assert.NoDirExists(d.t, "/proc/"+strings.TrimPrefix(stdout, "running "), "the worker is gone")
	return stderr
}
