//go:build linux && install

package install

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

const startFromPython = `
from sshpool import Pool
with Pool() as pool:
    node = pool.start(command=["sleep", "600"])
    print(node.state, node.worker_pid)`

// newEnvironment makes a virtual environment that can reach no package index, and returns its folder of programs.
func (d *desk) newEnvironment() string {
	d.run(sshdlab.Extra(d.t, "python3"), "-m", "venv", "env")
	d.env = append(d.env, "PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1")
	return d.path("env/bin")
}

func (d *desk) startFromPython(bin string) {
	d.t.Helper()
	stdout, _ := d.run(filepath.Join(bin, "python"), "-c", startFromPython)
	require.Regexp(d.t, `^running [1-9]\d*$`, stdout)
	assert.NoDirExists(d.t, "/proc/"+strings.TrimPrefix(stdout, "running "), "the worker is gone")
}

func TestAWheelGivesTheCommandAndThePackageWithNoGo(t *testing.T) {
	d := newDesk(t).withHost()
	bin := d.newEnvironment()
	d.withoutGo().run(filepath.Join(bin, "pip"), "install", "--find-links", filepath.Join(checkout(t), "dist"), "sshpool")
	assert.Empty(t, d.withoutGo().startAndStop(filepath.Join(bin, "pool")))
	d.withoutGo().startFromPython(bin)

	d.run(filepath.Join(bin, "pip"), "uninstall", "--yes", "sshpool")
	assert.NoFileExists(t, filepath.Join(bin, "pool"))
}

func TestEachPlatformsWheelHoldsItsCommand(t *testing.T) {
	d := newDesk(t)
	bin := d.newEnvironment()
	for platform, tag := range map[string]string{
		"linux_amd64": "musllinux_1_1_x86_64", "linux_arm64": "manylinux2014_aarch64", "darwin_amd64": "macosx_13_0_x86_64", "darwin_arm64": "macosx_14_0_arm64",
	} {
		d.run(filepath.Join(bin, "pip"), "install", "--find-links", filepath.Join(checkout(t), "dist"), "--platform", tag, "--no-deps", "--target", tag, "sshpool")
		d.run("cmp", filepath.Join(d.unpack(platform), "pool"), d.path(tag+"/bin/pool"))
	}
}

// It installs the last commit, and not the working tree.
func TestPipInstallsFromAGitURLAndUsesThePoolOnThePath(t *testing.T) {
	for _, fragment := range []string{"", "#subdirectory=python"} {
		d := newDesk(t).withHost()
		bin := d.newEnvironment()
		d.run(filepath.Join(bin, "pip"), "install", "git+file://"+checkout(t)+fragment)
		_, stderr, err := d.withoutGo().try(filepath.Join(bin, "python"), "-c", startFromPython)
		require.Error(t, err)
		assert.Contains(t, stderr, "there is no pool command on the PATH")
		d.with("PATH=" + d.unpack("linux_"+runtime.GOARCH)).startFromPython(bin)
	}
}
