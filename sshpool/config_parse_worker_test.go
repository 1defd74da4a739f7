package sshpool_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func TestAWorkerObjectMeansWhatItDoesInAFile(t *testing.T) {
	const object = `{"command": "train \"$@\"", "cpu": "2-8", "memory": 512, "gpu": 1, "labels": {"cuda": 12.10},
		"files": [".", {"path": "data", "dest": "d", "exclude": "*.tmp"}], "secrets": {"t": {"env": "TOKEN"}},
		"setup": [{"command": ["make"], "once": true}], "ready": {"log": "up"}, "lease": "none", "enforce": true, "time": null, "leader": "head"}`
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	path := filepath.Join(dir, "pool.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`{"workers": {"head": {"command": "serve"}, "w": `+strings.ReplaceAll(object, "\t", "")+`}}`), 0o600))
	cfg, err := sshpool.LoadConfig(path)
	require.NoError(t, err)

	w, err := cfg.ParseWorker(deploy.Worker{Name: "w"}, []byte(object), dir)
	require.NoError(t, err)
	assert.Equal(t, cfg.Workers["w"], w)
}

func TestAWorkerObjectIsLaidOverItsBaseAndLeavesThatAlone(t *testing.T) {
	base := deploy.Worker{
		Name: "w", Programs: map[string]string{"linux/amd64": "/w"}, Grace: time.Minute,
		Request: elastic.Request{CPU: 2, GPU: 1},
		Env:     map[string]string{"A": "base", "B": "base"},
		Secrets: []deploy.Secret{{Name: "a", Env: "OLD"}, {Name: "b", Env: "B"}},
	}
	w, err := sshpool.Config{}.ParseWorker(base, []byte(`{"command": ["run"], "gpu": 0, "env": {"B": 2}, "secrets": {"a": {"env": "NEW"}}}`), "/")
	require.NoError(t, err)
	assert.Equal(t, deploy.Worker{
		Name: "w", Command: []string{"run"}, Grace: time.Minute,
		Request: elastic.Request{CPU: 2},
		Env:     map[string]string{"A": "base", "B": "2"},
		Secrets: []deploy.Secret{{Name: "a", Env: "NEW"}, {Name: "b", Env: "B"}},
	}, w)
	assert.Equal(t, "base", base.Env["B"])
}

func TestTheTextOfAWorkerObjectStaysText(t *testing.T) {
	words := []string{"/bin/echo", "null", "~", " a\n  b\n", "\u0085\u007f\u2028", "!tag", "*alias", ""}
	list, err := json.Marshal(words)
	require.NoError(t, err)
	w, err := sshpool.Config{}.ParseWorker(deploy.Worker{}, []byte(`{"command": `+string(list)+`, "env": {"<<": "\ud83d\ude00\/"}}`), "/")
	require.NoError(t, err)
	assert.Equal(t, words, w.Command)
	assert.Equal(t, map[string]string{"<<": "😀/"}, w.Env)
	assert.Equal(t, "echo", w.Name)
}

func TestAWorkerObjectHasEveryProblemNamed(t *testing.T) {
	for object, problems := range map[string][]string{
		`{"command": "x", "gpus": 1, "time": 5}`: {`worker: gpus: unknown key; did you mean "gpu"?`, "worker: time: "},
		`{"command": "x", "leader": "boss"}`:     {`worker: leader: there is no worker "boss"`},
		`{}`:                                     {"worker: command: "},
		`["x"]`:                                  {"worker: it takes an object of keys"},
		`{"command": "` + strings.Repeat("x", 200<<10) + `"}`: {"worker: a value is longer than the limit"},
	} {
		_, err := sshpool.Config{}.ParseWorker(deploy.Worker{}, []byte(object), "/")
		var mistake *sshpool.ConfigError
		require.ErrorAs(t, err, &mistake)
		require.Len(t, mistake.Problems, len(problems))
		for i, problem := range problems {
			assert.Contains(t, mistake.Problems[i], problem)
		}
	}
}
