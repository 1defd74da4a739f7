//go:build linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

// shell is a login shell with the file in which conda init would put its lines.
type shell struct{ rc, export string }

func shells() map[string]shell {
	return map[string]shell{
		"bash":    {".bash_profile", "export %s=%s"},
		"dash":    {".profile", "export %s=%s"},
		"zsh":     {".zshrc", "export %s=%s"},
		"fish":    {".config/fish/config.fish", "set -gx %s %s"},
		"tcsh":    {".login", "setenv %s %s"},
		"busybox": {".profile", "export %s=%s"},
	}
}

// shellHost is a host whose account has the shell. For BusyBox, so are all of its tools.
func (l *lab) shellHost(name string) *host {
	options := sshdlab.Options{Shell: sshdlab.Extra(l.t, name)}
	if name == "busybox" {
		applets, err := exec.Command(options.Shell, "--list").Output()
		require.NoError(l.t, err)
		tools := l.path("busybox")
		require.NoError(l.t, os.Mkdir(tools, 0o755))
		for applet := range strings.FieldsSeq(string(applets)) {
			require.NoError(l.t, os.Symlink(options.Shell, filepath.Join(tools, applet)))
		}
		options.Shell, options.Env = filepath.Join(tools, "ash"), []string{"PATH=" + tools}
	}
	server := l.Start(options)
	return l.list("a", server, keys{"cpu": 4, "state_dir": filepath.Join(server.Dir, "it's a $dir! \\x")})
}

func TestEveryLoginShellGivesItsEnvironment(t *testing.T) {
	for name, sh := range shells() {
		t.Run(name, func(t *testing.T) {
			l := parallelLab(t)
			h := l.shellHost(name)
			_, env := l.environment()
			assert.Equal(t, "1", env["POOL_CPU"], "with no profile at all")

			l.write(filepath.Join(h.Home, sh.rc), "printf 'Welcome, with no newline'\ncd /\n"+fmt.Sprintf(sh.export, "FROM_PROFILE", "yes")+"\n", 0o644)
			_, env = l.environment("--activate", fmt.Sprintf(sh.export, "ACTIVATED", `"$FROM_PROFILE and $POOL_CPU"`))
			assert.Equal(t, "yes", env["FROM_PROFILE"])
			assert.Equal(t, "yes and 1", env["ACTIVATED"])
			assert.Equal(t, env["POOL_WORK_DIR"]+"\n", l.pool("run", "--workdir", env["POOL_WORK_DIR"], "--", "pwd"))
			assert.Contains(t, l.try("start", "--activate", "false", "--", "true").stderr, "activate failed")
			assert.Regexp(t, `"login profile",\s+"result": "ok"`, l.try("doctor", "--json").stdout)
		})
	}
}

func TestAnRcFileMayTalkDawdleAndWander(t *testing.T) {
	l := parallelLab(t)
	h := l.add("a", keys{"cpu": 1}, sshdlab.Options{Shell: "/bin/bash"})
	l.write(filepath.Join(h.Home, ".bashrc"), "touch ~/read; sleep 1; cd /; echo warning >&2; head -c 100000 /dev/zero; printf 'no newline'\n", 0o644)
	assert.Equal(t, "only this\n", l.pool("run", "--", "echo", "only this"))
	assert.FileExists(t, filepath.Join(h.Home, "read"))
}

func TestAProfileMayReadStdinOrBecomeAnotherShell(t *testing.T) {
	for name, ending := range map[string]string{
		"reads a line": "read answer", "reads all": "cat >/dev/null", "zsh": "exec zsh", "fish": "exec fish", "tcsh": "exec tcsh", "dash": "read answer; exec dash",
	} {
		t.Run(name, func(t *testing.T) {
			l := parallelLab(t)
			h := l.add("a", keys{"cpu": 1}, sshdlab.Options{Shell: "/bin/bash"})
			l.write(filepath.Join(h.Home, ".bash_profile"), "export FIRST=yes\n"+ending+"\n", 0o644)
			activate := "export ACTIVATED=yes"
			second, becomes := shells()[name]
			if becomes {
				sshdlab.Extra(t, name)
				activate = fmt.Sprintf(second.export, "ACTIVATED", "yes")
			}
			l.write(filepath.Join(h.Home, ".zshrc"), "export SECOND=yes\n", 0o644)
			_, env := l.environment("--activate", activate)
			assert.Equal(t, "yes", env["FIRST"])
			assert.Equal(t, "yes", env["ACTIVATED"])
			assert.Equal(t, name == "zsh", env["SECOND"] == "yes")
		})
	}
}

func TestAProfileThatExitsIsNamedAsTheCause(t *testing.T) {
	l := parallelLab(t)
	h := l.add("a", keys{"cpu": 1}, sshdlab.Options{Shell: "/bin/bash"})
	l.write(filepath.Join(h.Home, ".bash_profile"), "echo quota exceeded; exit 4\n", 0o644)
	assert.Regexp(t, `(?s)exited with code 4.*login_shell: false.*quota exceeded`, l.try("start", "--", "true").stderr)
	assert.Equal(t, 1, l.try("doctor").code)
	l.start("--no-login-shell", "--", "true")
}

func TestWhatAProfileStartsEndsWithTheNode(t *testing.T) {
	l := parallelLab(t)
	h := l.add("a", keys{"cpu": 1}, sshdlab.Options{Shell: "/bin/bash"})
	l.write(filepath.Join(h.Home, ".bash_profile"), "umask 007; setsid sleep 600 & echo $! >"+l.path("helper")+"\n", 0o644)
	id := l.start("--", "sh", "-c", "umask >"+l.path("umask")+"; exec sleep 600")
	helper := l.processIn(l.path("helper"))
	assert.Equal(t, "0007", l.awaitFile(l.path("umask")))
	l.pool("stop", "--grace", "200ms", id)
	assertGone(t, helper)
}

// Debian's .bashrc returns early unless the shell is interactive, and the init goes below that line.
func TestAnEnvironmentOfARealMambaInitIsActivated(t *testing.T) {
	l := parallelLab(t)
	mamba := sshdlab.Extra(t, "micromamba")
	for _, name := range []string{"a", "b"} {
		h := l.add(name, keys{"cpu": 1}, sshdlab.Options{Shell: "/bin/bash"})
		l.write(filepath.Join(h.Home, ".profile"), `. "$HOME/.bashrc"`+"\n", 0o644)
		l.write(filepath.Join(h.Home, ".bashrc"), "case $- in *i*) ;; *) return;; esac\n", 0o644)
		root := filepath.Join(h.Home, "mamba-of-"+name)
		for _, args := range [][]string{{"shell", "init", "--shell", "bash", "--root-prefix", root}, {"create", "--yes", "--offline", "--root-prefix", root, "--name", "ml"}} {
			setup := exec.Command(mamba, args...)
			setup.Env = []string{"HOME=" + h.Home, "PATH=/usr/bin:/bin"}
			output, err := setup.CombinedOutput()
			require.NoError(t, err, "%s", output)
		}
		l.write(filepath.Join(root, "envs/ml/bin/train"), "#!/bin/sh\necho \"$CONDA_PREFIX\"\n", 0o755)
		assert.Equal(t, filepath.Join(root, "envs/ml")+"\n", l.pool("run", "--host", name, "--activate", "micromamba activate ml", "--", "train"))
	}
}

func TestOtherServersAndSettingsCarryAWholeJob(t *testing.T) {
	for name, options := range map[string]sshdlab.Options{
		"dropbear":    {Dropbear: true},
		"locked down": {Config: []string{"AllowTcpForwarding no", "AllowStreamLocalForwarding no", "PermitTTY no", "MaxSessions 1"}},
		"IPv6":        {Host: "::1"},
	} {
		t.Run(name, func(t *testing.T) {
			l := parallelLab(t)
			l.add("a", keys{"cpu": 2}, options)
			l.write(l.path("input"), "shipped\n", 0o644)
			assert.Equal(t, "shipped\n", l.pool("run", "--no-login-shell", "--file", "input", "--", "cat", "input"))
			id := l.start("--no-login-shell", "--", "sleep", "600")
			assert.Equal(t, l.host("a").Host, l.record(id).Addr)
			l.pool("stop", id)
		})
	}
}
