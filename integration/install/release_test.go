//go:build linux && install

package install

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
)

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	require.NoError(t, err)
	require.Len(t, paths, 1, "%s: has make dist run?", filepath.Join(pattern...))
	return paths[0]
}

// unpack returns the folder that a platform's archive holds.
func (d *desk) unpack(platform string) string {
	d.t.Helper()
	d.run("tar", "-xzf", only(d.t, checkout(d.t), "dist", "pool_*_"+platform+".tar.gz"))
	return only(d.t, d.dir, "pool_*_"+platform)
}

// startAndStop returns what the start said on stderr.
func (d *desk) startAndStop(pool string) string {
	d.t.Helper()
	live := func() []elastic.Node {
		var list struct{ Nodes []elastic.Node }
		stdout, _ := d.run(pool, "ps", "--json")
		require.NoError(d.t, json.Unmarshal([]byte(stdout), &list))
		return list.Nodes
	}
	id, said := d.run(pool, "start", "--", "sleep", "600")
	nodes := live()
	require.Len(d.t, nodes, 1)
	worker := "/proc/" + strconv.Itoa(nodes[0].WorkerPID)
	require.DirExists(d.t, worker)
	d.run(pool, "stop", id)
	assert.NoDirExists(d.t, worker)
	assert.Empty(d.t, live())
	return said
}

func TestTheArchiveNeedsNoGo(t *testing.T) {
	d := newDesk(t).withHost()
	dir := d.unpack("linux_" + runtime.GOARCH)
	pool := filepath.Join(dir, "pool")
	assert.Empty(t, d.withoutGo().startAndStop(pool))
	version, _ := d.run(pool, "version")
	assert.Regexp(t, `^pool v\d+\.\d+\.\d+`, version)
}

func TestEveryArchiveHasBothAgentsAndItsManual(t *testing.T) {
	d := newDesk(t)
	for _, platform := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"} {
		dir := d.unpack(platform)
		for _, name := range []string{"LICENSE", "docs/install.md", "man/pool.1.gz", "man/pool-run.1.gz", "completions/pool.bash", "completions/pool.zsh", "completions/pool.fish"} {
			assert.FileExists(t, filepath.Join(dir, name))
		}
		program, err := os.ReadFile(filepath.Join(dir, "pool"))
		require.NoError(t, err)
		for _, arch := range []string{"amd64", "arm64"} {
			agent, err := os.ReadFile(only(t, checkout(t), "cmd/pool/agents/*-linux-"+arch))
			require.NoError(t, err)
			assert.True(t, bytes.Contains(program, agent), "%s lacks the agent for %s", platform, arch)
		}
	}
}

func TestTheChecksumsCoverEveryArchiveAndPackage(t *testing.T) {
	d := newDesk(t)
	d.dir = filepath.Join(checkout(t), "dist")
	report, _ := d.run("sha256sum", "--check", "checksums.txt")
	assert.Regexp(t, `^(pool_\S+\.(tar\.gz|deb): OK\n){6}(sshpool-\S+\.whl: OK\n){4}$`, report+"\n")
}

func TestTheDebInstallsWorksAndGoesAgain(t *testing.T) {
	dpkg := sshdlab.Extra(t, "dpkg")
	d := newDesk(t).withHost()
	// dpkg gets a root and a database of its own, so the system's are left alone.
	root := d.path("root")
	require.NoError(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg/updates"), 0o755))
	d.write("root/var/lib/dpkg/status", "")
	private := []string{"--root=" + root, "--log=" + d.path("dpkg.log"), "--force-not-root", "--force-bad-path", "--path-include=*"}
	d.run(dpkg, append(private, "--install", only(t, checkout(t), "dist", "pool_*_"+runtime.GOARCH+".deb"))...)

	for _, name := range []string{"man/man1/pool.1.gz", "bash-completion/completions/pool", "zsh/vendor-completions/_pool", "fish/vendor_completions.d/pool.fish", "doc/pool/copyright"} {
		assert.FileExists(t, filepath.Join(root, "usr/share", name))
	}
	pool := filepath.Join(root, "usr/bin/pool")
	assert.Empty(t, d.withoutGo().startAndStop(pool))

	d.run(dpkg, append(private, "--purge", "pool")...)
	assert.NoFileExists(t, pool)
}

// It installs the last commit, and not the working tree.
func TestGoInstallWorksFromAGitURL(t *testing.T) {
	d := newDesk(t).withHost()
	d = d.with(
		"GOBIN="+d.dir, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		// The other modules come from the tester's cache, which this one is kept out of.
		"GOPROXY=file://"+filepath.Join(goSetting(t, "GOMODCACHE"), "cache/download"), "GOMODCACHE="+d.path("modules"),
	)
	t.Cleanup(func() { assert.NoError(t, makeWritable(d.path("modules"))) })
	d.run("git", "config", "--global", "url.file://"+checkout(t)+".insteadOf", "https://"+module)
	// With -trimpath and no cgo, what make dist compiled serves again.
	d.with("CGO_ENABLED=0").run("go", "install", "-trimpath", module+"/cmd/pool@HEAD")
	assert.Contains(t, d.startAndStop(d.path("pool")), announcement)
}

// makeWritable lets a module cache be removed.
func makeWritable(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o700)
	})
}

func TestALibraryUserWithGeneratedAgentsNeedsNoGo(t *testing.T) {
	builder := newDesk(t)
	builder.newModule("plain", "prebuilt")
	builder.run("go", "generate")
	builder.run("go", "build", "-o", "master", ".")
	assert.Empty(t, newDesk(t).withHost().withoutGo().runMaster(builder.path("master")))
}
