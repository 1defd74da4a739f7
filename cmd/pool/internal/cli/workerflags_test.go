package cli

import (
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/workerkey"
	"github.com/pool/pool/sshpool"
)

func parseWorker(t *testing.T, workers map[string]deploy.Worker, args ...string) (deploy.Worker, *workerFlags) {
	t.Helper()
	cmd := &cobra.Command{}
	flags := (&app{}).addWorkerFlags(cmd)
	require.NoError(t, cmd.ParseFlags(args))
	w, err := flags.workerOf(cmd, cmd.Flags().Args(), workers)
	require.NoError(t, err)
	return w, flags
}

func TestFlagsOfEachFormMakeAWorker(t *testing.T) {
	t.Setenv("PASSED", "on")
	t.Setenv("HOME", "/home/ann")
	head := deploy.Worker{Name: "head", Command: []string{"head"}}
	w, _ := parseWorker(t, map[string]deploy.Worker{"head": head},
		"--name", "w", "--program", "linux/arm64=./w", "--cpu", "2-8", "--memory", "4G", "--scratch", "512", "--gpu", "2",
		"--gpu-memory", "24G", "--gpu-share", "3", "--exclusive", "--label", "rack=a,b", "--host", "gpu[1-2]", "--host", "big",
		"--env", "A=x, y=z", "--env", "PASSED", "--activate", "conda activate ml", "--no-login-shell", "--workdir", "~/w", "--tag", "job=1 2",
		"--file", "a,b c/", "--file", "~/data:in", "--exclude", "*.{a,b}", "--secret", "k=file:~/k", "--secret", "t=env:TOKEN",
		"--setup-once", "make a, b", "--setup", "mount", "--teardown", "umount", "--master", "m:1", "--tunnel", "--port", "auto",
		"--ready", "port", "--ready", "log:up: (a|b){1,2}", "--ready", "command:test -e x", "--ready-timeout", "1m", "--leader", "head",
		"--restart", "on-failure", "--max-restarts", "9", "--grace", "0", "--time", "1d", "--lease", "none", "--enforce", "--preemptible",
		"--", "--cpu", "a b")
	assert.Equal(t, deploy.Worker{
		Name: "w", Command: []string{"--cpu", "a b"}, Programs: map[string]string{"linux/arm64": "./w"}, NoExtraArgs: true,
		Request: elastic.Request{
			CPU: 2, MaxCPU: 8, Memory: 4 * elastic.GiB, Scratch: 512 * elastic.MiB, GPU: 2, GPUMemory: 24 * elastic.GiB, GPUShare: 3,
			Exclusive: true, Labels: map[string]string{"rack": "a,b"}, Hosts: []string{"gpu1", "gpu2", "big"},
		},
		Env: map[string]string{"A": "x, y=z", "PASSED": "on"}, Activate: "conda activate ml", NoLoginShell: true, Workdir: "~/w",
		Tags:     map[string]string{"job": "1 2"},
		Files:    []deploy.File{{Path: "a,b c/", Exclude: []string{"*.{a,b}"}}, {Path: "/home/ann/data", Dest: "in", Exclude: []string{"*.{a,b}"}}},
		Secrets:  []deploy.Secret{{Name: "k", File: "/home/ann/k"}, {Name: "t", Env: "TOKEN"}},
		Setup:    []deploy.Step{{Command: deploy.Shell("make a, b"), Once: true}, {Command: deploy.Shell("mount")}},
		Teardown: deploy.Shell("umount"), Master: "m:1", Tunnel: true, Port: deploy.AutoPort,
		Ready: deploy.Ready{Port: true, Log: "up: (a|b){1,2}", Command: deploy.Shell("test -e x")}, ReadyTimeout: time.Minute,
		Restart: deploy.RestartOnFailure, MaxRestarts: 9, Grace: deploy.NoGrace, Time: 24 * time.Hour, Lease: deploy.NoLease,
		Leader: &head, Enforce: true, Preemptible: true,
	}, w)
}

func TestFlagsWinOverTheFileAndLeaveTheRest(t *testing.T) {
	file := func() map[string]deploy.Worker {
		return map[string]deploy.Worker{"w": {
			Name: "w", Command: []string{"serve"}, Env: map[string]string{"A": "file", "B": "file"}, Tunnel: true, Time: time.Hour,
			Request: elastic.Request{CPU: 2, MaxCPU: 8, GPU: 1, Memory: elastic.GiB, Hosts: []string{"a"}},
			Files:   []deploy.File{{Path: "/code"}}, Secrets: []deploy.Secret{{Name: "k", Env: "OLD"}},
		}}
	}
	workers := file()
	w, _ := parseWorker(t, workers, "w", "--cpu", "4", "--gpu", "0", "--host", "b", "--env", "A=flag", "--tunnel=false",
		"--time", "none", "--file", "data", "--exclude", ".git", "--secret", "k=env:NEW")
	assert.Equal(t, deploy.Worker{
		Name: "w", Command: []string{"serve"}, Env: map[string]string{"A": "flag", "B": "file"},
		Request: elastic.Request{CPU: 4, Memory: elastic.GiB, Hosts: []string{"b"}},
		Files:   []deploy.File{{Path: "/code", Exclude: []string{".git"}}, {Path: "data", Exclude: []string{".git"}}},
		Secrets: []deploy.Secret{{Name: "k", Env: "NEW"}},
	}, w)
	assert.Equal(t, file(), workers)
}

func TestOnlyTheFlagGivesADetachedWorkerALease(t *testing.T) {
	workers := map[string]deploy.Worker{"w": {Command: []string{"w"}, Lease: time.Hour, Leader: &deploy.Worker{Name: "head"}}}
	for want, args := range map[time.Duration][]string{deploy.NoLease: {"w"}, time.Minute: {"w", "--lease", "1m"}} {
		w, flags := parseWorker(t, workers, args...)
		flags.detach(&w)
		assert.Equal(t, want, w.Lease)
		assert.Equal(t, want, w.Leader.Lease)
	}
}

// Each text is tried on every key, so that a key which is added later is tried as well.
var spellings = []string{
	"0", "1", "2", "010", "+3", "4.0", " 5 ", "-1", "65536", "2-8", "2 - 8", "64G", "64 gib", "1.5T", "0s", "90s", "1h 30m", "2d12h",
	"true", "False", "YES", "no", "On", "off", "y", "N", "t", "F", "auto", "Auto", "none", "NONE", "never", "Never", "Always",
	"On-Failure", "port", "PORT", "head", "a,a", "g[1-2],u@h:2201", "make a, b", "/abs/path", "m:1",
}

func TestAFlagTakesEverySpellingOfItsKeyWithTheSameResult(t *testing.T) {
	d := newDesk(t)
	load := func(keys string) (map[string]deploy.Worker, error) {
		d.write("pool.yaml", "workers: {head: {command: x}, w: {<<: {command: [x], gpu: 1, port: 1, master: 'm:1'}, "+keys+"}}")
		config, err := sshpool.LoadConfig(d.path("pool.yaml"))
		return config.Workers, err
	}
	base, err := load("")
	require.NoError(t, err)
	for _, key := range workerkey.Table(new(deploy.Worker)) {
		// These are mappings in the file, which no single text spells.
		if key.Name == "" || slices.Contains([]string{"pairs", "programs", "secrets"}, key.Form) {
			continue
		}
		taken := 0
		for _, text := range spellings {
			// A relative path starts at the file in one case, and at the current folder in the other.
			if key.Form == "files" && text[0] != '/' {
				continue
			}
			fromFile, err := load(key.Name + ": " + strconv.Quote(text))
			if err != nil {
				continue
			}
			taken++
			want := fromFile["w"]
			if key.Name == "login_shell" {
				want.NoLoginShell = !want.NoLoginShell
			}
			fromFlag, _ := parseWorker(t, base, "w", "--"+key.FlagName()+"="+text)
			assert.Equal(t, want, fromFlag, "%s: %q", key.Name, text)
		}
		assert.NotZero(t, taken, "no spelling suits %s", key.Name)
	}
}

func TestEverySwitchTakesTheWordsOfTheFile(t *testing.T) {
	root := (&app{}).rootCommand()
	switches := 0
	for _, cmd := range root.Commands() {
		require.NoError(t, cmd.ParseFlags(nil)) // This adds the global flags.
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.NoOptDefVal == "" {
				return
			}
			switches++
			for _, text := range []string{"yes", "Off", "t", "FALSE", "1"} {
				assert.NoError(t, flag.Value.Set(text), "%s --%s=%s", cmd.Name(), flag.Name, text)
			}
			assert.Error(t, flag.Value.Set("maybe"), flag.Name)
		})
	}
	assert.NotZero(t, switches)
	require.NoError(t, root.ParseFlags([]string{"--verbose=no"}))
	assert.Equal(t, "false", root.Flag("verbose").Value.String())
}

func TestOtherFlagsTakeTheirWordsInAnyCase(t *testing.T) {
	t.Chdir(t.TempDir())
	address, err := parseListenAddress("AUTO")
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1:0", address)
	mapping, err := parsePortMapping("Auto:80")
	require.NoError(t, err)
	assert.Equal(t, portMapping{remote: 80}, mapping)
	transport, err := parseTransport("OpenSSH")
	require.NoError(t, err)
	assert.Equal(t, sshpool.OpenSSH, transport)
	path, err := parseSSHConfig("None")
	require.NoError(t, err)
	assert.Equal(t, "none", path)

	require.NoError(t, os.WriteFile("None", nil, 0o600))
	path, err = parseSSHConfig("None")
	require.NoError(t, err)
	assert.FileExists(t, path)
}
