package api

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/bubble"
	"github.com/pool/pool/sshpool"
)

func TestErrorsKeepTheirKindAndTheirText(t *testing.T) {
	c := newClient(t)
	node := c.start(object{"cpu": 2, "hosts": "a"})
	sleeper := func(keys object) object { return object{"base": "sleeper", "worker": keys} }
	for _, each := range []struct {
		method     string
		params     any
		kind, text string
	}{
		{"start", sleeper(object{"hosts": "a"}), "no_capacity", "0 of 2 CPUs free"},
		{"start", sleeper(object{"cpu": 3}), "unsatisfiable", "3 CPUs"},
		{"start", sleeper(object{"cpus": 1}), "config", `did you mean "cpu"?`},
		{"start", object{"base": "sleepr"}, "config", `it has ["sleeper"]`},
		{"start", sleeper(object{"command": []string{"/no/program"}}), "failed", "/no/program"},
		{"start", object{"base": "sleeper", "cuont": 2}, "protocol", `unknown field "cuont"`},
		{"start", object{"base": "sleeper", "count": "2"}, "protocol", "count takes a whole number, and got string"},
		{"start", object{"base": "sleeper", "wait": 60}, "protocol", "unit"},
		{"status", []int{1}, "protocol", "it takes an object"},
		{"launch", nil, "protocol", `no method "launch"`},
		{"stop", object{"ids": []string{"a:1"}}, "no_node", "pid 1 is not a node"},
		{"wait", object{"ids": []any{node.ID, "s4k2m7xq3a"}}, "no_job", "s4k2m7xq3a"},
		{"copy", object{"id": node.ID, "path": "missing", "dest": t.TempDir()}, "no_file", "missing"},
		{"submit", object{"base": "sleeper", "indexes": []int{}}, "config", "the list of jobs is empty"},
		{"submit", sleeper(object{"lease": "1m"}), "config", "lease"},
		{"scaler", object{"call": 1}, "config", "no autoscale"},
	} {
		_, err := c.try(each.method, each.params)
		assertKind(t, each.kind, err)
		assert.ErrorContains(t, err, each.text)
	}

	require.NoError(t, c.lab.Down("b"))
	_, err := c.try("wait", object{"ids": []string{"b:5"}})
	assertKind(t, "partial", err)
	assert.Equal(t, []any{"b"}, call[object](c, "nodes", nil)["unreachable"])
}

func TestTheEndOfTheInputStopsTheLeasedNodesAndNoOthers(t *testing.T) {
	c := newClient(t)
	strangers, err := c.observer.Start(t.Context(), deploy.Worker{Name: "sleeper", Command: []string{"sleep", "600"}}, sshpool.StartOptions{})
	require.NoError(t, err)
	leased, detached := c.start(nil), c.start(object{"lease": "none"})
	starting := c.begin("start", object{"base": "sleeper", "worker": object{"ready": object{"log": "never"}}})
	c.await("the fourth node exists", func() bool { return len(c.live()) == 4 })
	waiting := c.begin("start", object{"base": "sleeper", "worker": object{"lease": "none", "exclusive": true, "hosts": detached.Host}, "wait": "1h"})
	watching := c.begin("watch", object{"name": "sleeper"})
	c.hears("event", string(leased.ID))
	c.await("the start waits", func() bool {
		return slices.ContainsFunc(call[sshpool.Status](c, "status", nil).Hosts, func(h sshpool.HostStatus) bool { return len(h.Line) > 0 })
	})

	require.NoError(t, c.leave())
	assert.ElementsMatch(t, []elastic.NodeID{strangers[0].ID, detached.ID}, c.live())
	for _, ended := range []func() error{starting, waiting, watching} {
		assertKind(t, "cancelled", ended())
	}
}

func TestANodeThatHasTakenOverAnIdIsNotStopped(t *testing.T) {
	c := newClient(t)
	stranger := c.start(nil)
	var leased leasedNodes
	leased.add([]elastic.Node{{ID: stranger.ID, Host: stranger.Host, Batch: "an earlier one", Expiry: 1}})
	require.NoError(t, leased.stop(t.Context(), c.observer))
	assert.Len(t, c.live(), 1)
}

func TestACallThatEndsByItselfIsAnsweredAfterTheInputHasEnded(t *testing.T) {
	c := newClient(t)
	var out strings.Builder
	in := strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "start", "params": {"worker": {"command": "sleep 600", "lease": "none"}}}`)
	require.NoError(t, New(&out, slog.LevelWarn).Serve(t.Context(), in, Options{Pool: c.observer, Config: c.lab.Config}))
	assert.Contains(t, out.String(), `"result":{"nodes":[{"id":"`+string(c.live()[0]))
}

func TestJobsAreSubmittedAwaitedReadAndRetried(t *testing.T) {
	c := newClient(t)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job.sh"), []byte(`echo "$1" | tee result; printf '\377' >&2; exit $POOL_INDEX`), 0o600))
	keys := object{"command": []string{"sh", "job.sh"}, "files": "job.sh"}
	id := call[map[string]string](c, "submit", object{"base": "sleeper", "worker": keys, "dir": dir, "each": [][]string{{"a b"}, {"c"}}})["id"]

	outcome := call[waitResult](c, "wait", object{"ids": []string{id}})
	assert.True(t, outcome.Failed)
	assert.Equal(t, []sshpool.JobState{sshpool.JobDone, sshpool.JobFailed}, []sshpool.JobState{outcome.Jobs[0].State, outcome.Jobs[1].State})
	assert.False(t, call[waitResult](c, "wait", object{"ids": []string{id + "/0"}}).Failed)

	call[any](c, "logs", object{"id": id + "/0"})
	assert.Equal(t, base64.StdEncoding.EncodeToString([]byte("a b\n")), c.hears("output", "stdout")["data"])
	assert.Equal(t, base64.StdEncoding.EncodeToString([]byte{0xff}), c.hears("output", "stderr")["data"])
	call[any](c, "copy", object{"id": id, "path": "result", "dest": dir})
	assert.FileExists(t, filepath.Join(dir, "1", "result"))

	assert.Equal(t, map[string]int{"retried": 1}, call[map[string]int](c, "retry", object{"ids": []string{id}}))
	call[any](c, "balance", nil)
	assert.Equal(t, 2, call[sshpool.JobList](c, "jobs", object{"ids": []string{id + "/1"}}).Jobs[0].Attempts)
	assert.Len(t, call[sshpool.JobList](c, "jobs", nil).Sweeps, 1)
}

func TestAHostsExtraArgsGoToTheConfigsCommandsAlone(t *testing.T) {
	s := &Server{Options: Options{Config: func() sshpool.Config {
		return sshpool.Config{Workers: map[string]deploy.Worker{"w": {Name: "w", Command: []string{"w"}}}}
	}}}
	configured, err := s.workerOf(workerParams{Base: "w"})
	require.NoError(t, err)
	assert.False(t, configured.NoExtraArgs)
	own, err := s.workerOf(workerParams{Base: "w", Worker: map[string]json.RawMessage{"command": []byte(`"other"`)}})
	require.NoError(t, err)
	assert.True(t, own.NoExtraArgs)
}

func TestDefaultsGiveWayToTheConfigAndToTheKeys(t *testing.T) {
	s := &Server{Options: Options{Config: func() sshpool.Config {
		return sshpool.Config{Workers: map[string]deploy.Worker{"w": {Command: []string{"w"}, Grace: time.Hour, Env: map[string]string{"A": "config"}}}}
	}}}
	var p workerParams
	require.NoError(t, decodeStrictly([]byte(`{"base": "w", "worker": {"env": {"B": "key"}},
		"defaults": {"grace": "1s", "lease": "1m", "env": {"A": "default", "B": "default", "C": "default"}}}`), &p))
	w, err := s.workerOf(p)
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{time.Hour, time.Minute}, []time.Duration{w.Grace, w.Lease})
	assert.Equal(t, map[string]string{"A": "config", "B": "key", "C": "default"}, w.Env)
}

func TestAClientThatDoesNotReadHoldsUpNoLoggerAndIsToldWhatItMissed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		out, output := io.Pipe()
		s := New(output, slog.LevelInfo)
		s.Logger().Debug("hidden")
		for range 3 * logBacklog {
			s.Logger().With("host", "a").Warn("slow", "seconds", 3)
		}
		synctest.Wait()
		go func() { _ = output.CloseWithError(s.close(t.Context())) }()
		text, err := io.ReadAll(out)
		require.NoError(t, err)
		assert.Contains(t, string(text), `"params":{"level":"warn","text":"a: slow seconds=3"}`)
		assert.Regexp(t, `\d+ log messages were dropped`, string(text))
		assert.NotContains(t, string(text), "hidden")
	})
}

func TestTheDocsHaveEveryMethod(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/api.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## Methods\n")
	section, _, _ = strings.Cut(section, "*a worker*")
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(section, -1) {
		documented = append(documented, row[1])
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(methods())), documented)
}
