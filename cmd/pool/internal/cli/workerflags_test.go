package cli

import (
	"reflect"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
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

func TestEveryFieldOfAWorkerHasAFlag(t *testing.T) {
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

	for _, value := range []reflect.Value{reflect.ValueOf(w), reflect.ValueOf(w.Request)} {
		for field, v := range value.Fields() {
			assert.False(t, v.IsZero(), "no flag above sets %s", field.Name)
		}
	}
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

func TestAFileWithAColonInItsNameIsNotSplit(t *testing.T) {
	d := newDesk(t)
	d.write("12:30.log", "")
	file, err := parseFile(d.path("12:30.log"))
	require.NoError(t, err)
	assert.Equal(t, deploy.File{Path: d.path("12:30.log")}, file)
}
