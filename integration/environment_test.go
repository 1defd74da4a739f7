//go:build linux

package integration

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/sshdlab"
)

// environment runs a worker that reports its own.
func (l *lab) environment(args ...string) (id string, env map[string]string) {
	l.t.Helper()
	id = l.start(append(args, "--", "env", "-0")...)
	l.pool("wait", id)
	env = map[string]string{}
	for entry := range strings.SplitSeq(l.pool("logs", id), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return id, env
}

func TestAWorkerIsToldWhoAndWhereItIs(t *testing.T) {
	l := parallelLab(t)
	h := l.add("a", keys{"cpu": 8, "gpus": []int{1, 3}, "scratch": "9GiB", "address": "10.1.2.3", "env": keys{"SITE": "host", "BOTH": "host"}}, sshdlab.Options{Shell: "/bin/bash"})
	l.write(filepath.Join(h.Home, ".bash_profile"), "export FROM_PROFILE=yes POOL_CPU=99 CUDA_VISIBLE_DEVICES=7 OMP_NUM_THREADS=99 BOTH=profile POOL_ORDINAL=5\n", 0o644)
	id, env := l.environment("--name", "probe", "--cpu", "3", "--memory", "2G", "--scratch", "1G", "--gpu", "2", "--master", "head:1", "--env", "BOTH=worker",
		"--tag", "job-id=7", "--activate", `export ACTIVATED="$FROM_PROFILE"`)
	for name, want := range map[string]string{
		"POOL_NODE_ID": id, "POOL_HOST": "a", "POOL_ADDR": "10.1.2.3", "POOL_OWNER": "tester", "POOL_WORKER": "probe", "POOL_PREEMPTIBLE": "0",
		"POOL_MASTER": "head:1", "POOL_CPU": "3", "POOL_MEMORY_MB": "2048", "POOL_SCRATCH_MB": "1024", "POOL_GPUS": "1,3", "OMP_NUM_THREADS": "3",
		"CUDA_VISIBLE_DEVICES": "1,3", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "POOL_ORDINAL": "", "POOL_PORT": "", "POOL_TAG_JOB_ID": "7",
		"FROM_PROFILE": "yes", "ACTIVATED": "yes", "SITE": "host", "BOTH": "worker", "HOME": h.Home,
	} {
		assert.Equal(t, want, env[name], name)
	}
	assert.NotContains(t, env, "GOMAXPROCS")
	assert.NotContains(t, env, "POOL_ACTIVATE")
	assert.NotContains(t, env, "POOL_AGENT_OPEN")
	assert.DirExists(t, env["POOL_WORK_DIR"], "the work folder outlives the node")
	assert.NoDirExists(t, env["POOL_SCRATCH_DIR"])

	_, env = l.environment("--no-login-shell")
	assert.NotContains(t, env, "FROM_PROFILE")
	assert.Contains(t, env, "CUDA_VISIBLE_DEVICES")
	assert.Empty(t, env["CUDA_VISIBLE_DEVICES"])
}

func TestAWorkerStartsInItsOwnFolderOrInWorkdir(t *testing.T) {
	l := parallelLab(t, 4)
	assert.Equal(t, "same\n", l.pool("run", "--", "sh", "-c", `[ "$(pwd -P)" = "$POOL_WORK_DIR" ] && touch "$POOL_SCRATCH_DIR/x" && echo same`))
	project := filepath.Join(l.host("a").Home, "my project")
	require.NoError(t, os.Mkdir(project, 0o755))
	assert.Equal(t, project+"\n", l.pool("run", "--workdir", "~/my project", "--", "pwd"))
	got := l.try("start", "--workdir", "~/absent", "--", "true")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "absent: no such file")
}

func TestACommandThatCannotRunFailsTheStartAndHoldsNothing(t *testing.T) {
	l := parallelLab(t, 1)
	for program, cause := range map[string]string{
		"no-such-program": "not found in PATH",
		l.write(l.path("plain"), "#!/bin/sh\n", 0o644):       "permission denied",
		l.write(l.path("crlf"), "#!/bin/sh\r\n", 0o755):      "CRLF",
		l.write(l.path("bare"), "echo no first line", 0o755): "no #! line",
	} {
		got := l.try("start", "--", program)
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, cause)
		assert.Empty(t, got.stdout)
	}
	got := l.try("start", "--activate", "echo no such env >&2; false", "--", "true")
	assert.Regexp(t, `(?s)activate failed.*no such env`, got.stderr)
	assert.Equal(t, 125, l.try("run", "--", "no-such-program").code)
	assert.Equal(t, 1, l.status(l.open())["a"].Free.CPU)
}

func TestTextStaysText(t *testing.T) {
	l := parallelLab(t)
	trap := `$(touch ` + l.path("parsed") + "); `touch " + l.path("parsed") + "`' \"\\ ! * \t"
	server := l.Start(sshdlab.Options{})
	l.list("a", server, keys{"cpu": 4, "state_dir": filepath.Join(server.Dir, "it's $HOME `x` \\ ! é"), "extra_args": []string{trap}, "labels": keys{"l": "$(x)"}})
	args := []string{trap, "", "two\nlines", "\xff\xfe not UTF-8", "--cpu", "~"}
	w := deploy.Worker{Name: "$(w)", Command: append([]string{"printf", `%s\0`}, args...), Env: map[string]string{"V": trap}, Tags: map[string]string{"t": "$(x)"}}
	pool := l.open()
	node := l.startOne(pool, w)
	l.ended(pool, node.ID)
	assert.Equal(t, strings.Join(append(args, trap, ""), "\x00"), l.pool("logs", string(node.ID)))

	_, env := l.environment("--env", "V="+trap)
	assert.Equal(t, trap, env["V"])
	assert.Empty(t, l.pool("run", "--", "sh", "-c", `printf %s "$*"`, "sh"), "extra_args are not for -- CMD")
	l.set(l.top, "workers", keys{"named": keys{"command": `printf %s "$@"`}})
	assert.Equal(t, trap, l.pool("run", "named"))
	assert.NoFileExists(t, l.path("parsed"))
}

func TestNoSecretReachesAnArgumentListALogOrTheLedger(t *testing.T) {
	l := parallelLab(t, 1)
	secret, variable := "hush-"+rand.Text(), "quiet-"+rand.Text()
	l.set(l.top, "workers", keys{"w": keys{
		"command": "sleep 600", "env": keys{"TOKEN": variable}, "secrets": keys{"key": keys{"file": l.write(l.path("key"), secret, 0o600)}},
	}})
	got := l.try("-v", "start", "w")
	require.Zero(t, got.code, got.stderr)
	seen := got.stderr + l.pool("ps", "--json") + l.pool("status", "--json") + l.host("a").Log()
	arguments, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	var kept []string
	require.NoError(t, filepath.WalkDir(l.host("a").ledger(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			kept = append(kept, path)
		}
		return err
	}))
	var holders []string
	for _, path := range append(arguments, kept...) {
		content, _ := os.ReadFile(path)
		if bytes.Contains(content, []byte(secret)) || bytes.Contains(content, []byte(variable)) {
			holders = append(holders, filepath.Base(filepath.Dir(filepath.Dir(path)))+"/"+filepath.Base(path))
		}
		if strings.HasSuffix(path, ".claim") {
			assert.NotContains(t, string(content), "sleep 600", "a claim holds no command")
		}
	}
	assert.Equal(t, []string{"secrets/key"}, holders)
	assert.NotContains(t, seen, secret)
	assert.NotContains(t, seen, variable)
}
