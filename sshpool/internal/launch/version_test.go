package launch

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/lease"
)

// described is the claim and the spec that a start of the worker would send.
func described(t *testing.T, w deploy.Worker) (record.Claim, wire.Spec) {
	t.Helper()
	f := fleet.New(fleet.Options{Hosts: []fleet.HostOptions{{Env: map[string]string{"SITE": "lab"}}}})
	s := New(f, "", Limits{}, nil).newStart(Request{Worker: w, Holder: &lease.Holder{}, Shape: Single{}})
	var err error
	s.inputs, err = s.ReadInputs(t.Context(), w)
	require.NoError(t, err)
	host := f.Hosts()[0]
	return s.claim(host), s.spec(host, &wire.Snapshot{})
}

func elaborateWorker(t *testing.T) deploy.Worker {
	file := filepath.Join(t.TempDir(), "train.py")
	require.NoError(t, os.WriteFile(file, []byte("print(42)\n"), 0o600))
	require.NoError(t, os.Chmod(file, 0o644))
	return deploy.Worker{
		Command:  []string{"python", "train.py"},
		Env:      map[string]string{"A": "1", "B": "2"},
		Activate: "conda activate ml",
		Workdir:  "~/work",
		Files:    []deploy.File{{Path: file, Dest: "src/train.py"}},
		Setup:    []deploy.Step{{Command: []string{"true"}}, {Command: []string{"make"}, Once: true}},
		Teardown: []string{"sync"},
		Master:   "head:8786",
		Restart:  deploy.RestartAlways,
	}
}

// The values are those that the first release computes. It shares hosts with this build.
func TestRevisionsAndOnceKeysKeepTheirReleasedValues(t *testing.T) {
	for want, w := range map[string]deploy.Worker{
		"d020c216": {Command: []string{"sleep", "600"}},
		"2e97fdfe": {Command: []string{"sleep", "600"}, Env: map[string]string{}},
		"f3c56f7c": {Command: []string{"sleep", "600"}, Master: "127.0.0.1:1", Tunnel: true, NoLoginShell: true},
		"8f6db52a": elaborateWorker(t),
	} {
		claim, _ := described(t, w)
		assert.Equal(t, want, claim.Revision)
	}
	_, spec := described(t, elaborateWorker(t))
	assert.Equal(t, "fa3cdb00f1c7cff4cd882a5f6335e213", spec.Setup[1].Once)
}

func TestANodeIsOutdatedOnlyByAChangeThatMattersToIt(t *testing.T) {
	type change = func(*deploy.Worker)
	base := deploy.Worker{Command: []string{"sleep", "600"}}
	changed := func(c change) deploy.Worker {
		w := base
		c(&w)
		return w
	}
	matches := func(running, now deploy.Worker) bool {
		claim, _ := described(t, running)
		version, err := new(Launcher).Version(t.Context(), now)
		require.NoError(t, err)
		return version.Matches(claim)
	}
	for name, c := range map[string]change{
		"an empty env": func(w *deploy.Worker) { w.Env = map[string]string{} },
		"empty lists": func(w *deploy.Worker) {
			w.Setup, w.Teardown, w.Secrets = []deploy.Step{}, []string{}, []deploy.Secret{}
		},
		"the default grace":     func(w *deploy.Worker) { w.Grace = 10 * time.Second },
		"a limit on no restart": func(w *deploy.Worker) { w.MaxRestarts = 9 },
		"the request":           func(w *deploy.Worker) { w.Request.CPU = 2 },
		"the lease":             func(w *deploy.Worker) { w.Lease = deploy.NoLease },
		"tags":                  func(w *deploy.Worker) { w.Tags = map[string]string{"run": "2"} },
	} {
		assert.True(t, matches(base, changed(c)), name)
		assert.True(t, matches(changed(c), base), name)
	}
	for name, c := range map[string]change{
		"the command":   func(w *deploy.Worker) { w.Command = []string{"sleep", "601"} },
		"a variable":    func(w *deploy.Worker) { w.Env = map[string]string{"A": ""} },
		"restart":       func(w *deploy.Worker) { w.Restart = deploy.RestartAlways },
		"grace":         func(w *deploy.Worker) { w.Grace = deploy.NoGrace },
		"time":          func(w *deploy.Worker) { w.Time = time.Hour },
		"port":          func(w *deploy.Worker) { w.Port = deploy.AutoPort },
		"enforce":       func(w *deploy.Worker) { w.Enforce = true },
		"preemptible":   func(w *deploy.Worker) { w.Preemptible = true },
		"no extra args": func(w *deploy.Worker) { w.NoExtraArgs = true },
		"a secret":      func(w *deploy.Worker) { w.Secrets = []deploy.Secret{{Name: "key", File: os.DevNull}} },
		"a leader":      func(w *deploy.Worker) { w.Leader = &deploy.Worker{Name: "head"} },
	} {
		assert.False(t, matches(base, changed(c)), name)
		assert.False(t, matches(changed(c), base), name)
	}
	base.Restart = deploy.RestartAlways
	assert.True(t, matches(base, changed(func(w *deploy.Worker) { w.MaxRestarts = 5 })))
	assert.False(t, matches(base, changed(func(w *deploy.Worker) { w.MaxRestarts = 6 })))
}

func TestANodeOfTheFirstReleaseIsJudgedByItsRevisionAlone(t *testing.T) {
	w := deploy.Worker{Command: []string{"sleep", "600"}, Env: map[string]string{}, Restart: deploy.RestartAlways}
	version, err := new(Launcher).Version(t.Context(), w)
	require.NoError(t, err)
	assert.True(t, version.Matches(record.Claim{Revision: "d020c216"}))
	assert.True(t, version.Matches(record.Claim{Revision: "2e97fdfe"}))
	assert.False(t, version.Matches(record.Claim{Revision: "f3c56f7c"}))
}

func TestTheSettingsOfAClaimDependOnNothingSecret(t *testing.T) {
	withSecret := func(value string) string {
		t.Setenv("TOKEN_"+value, value)
		claim, _ := described(t, deploy.Worker{
			Command: []string{"serve", value},
			Env:     map[string]string{"PASSWORD": value},
			Secrets: []deploy.Secret{{Name: "token", Env: "TOKEN_" + value}},
			Ready:   deploy.Ready{Command: []string{"probe", value}},
			Restart: deploy.RestartOnFailure,
		})
		return claim.Settings
	}
	assert.Equal(t, "6cac353b", withSecret("one"), "later builds must compute the same")
	assert.Equal(t, "6cac353b", withSecret("two"))
}
