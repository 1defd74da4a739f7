package deploy_test

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

func TestValidateAcceptsEveryFeatureAtOnce(t *testing.T) {
	assert.NoError(t, deploy.Worker{
		Name: "w", Programs: map[string]string{"linux/amd64": "a", "linux/arm64": "b"}, Request: elastic.Request{CPU: 2, MaxCPU: 4},
		Env: map[string]string{"OMP_NUM_THREADS": "1", "POOL_CONFIG": "x"}, Activate: "module load x", Tags: map[string]string{"job": "é"},
		Files: []deploy.File{{Path: ".", Dest: "src/x"}}, Secrets: []deploy.Secret{{Name: "a", File: "f"}, {Name: "b", Env: "E"}},
		Setup: []deploy.Step{{Command: []string{"true"}}}, Master: "[::1]:80", Tunnel: true, Port: deploy.AutoPort,
		Ready: deploy.Ready{Port: true, Log: "^up"}, Restart: deploy.RestartAlways, Grace: deploy.NoGrace, Lease: deploy.NoLease,
		Leader: &deploy.Worker{Name: "head", Command: []string{"head"}},
	}.Validate())
}

func TestValidateNamesTheKeyAndTheCause(t *testing.T) {
	type w = deploy.Worker
	manyTags := map[string]string{}
	for i := range 33 {
		manyTags[strconv.Itoa(i)] = ""
	}
	for want, worker := range map[string]w{
		"command: there is nothing to run":   {Command: []string{""}},
		"command: an argument cannot hold":   {Command: []string{"a", "b\x00"}},
		"programs: hosts are":                {Programs: map[string]string{"darwin/arm64": "a"}},
		"activate: it runs in the login":     {Activate: "x", NoLoginShell: true},
		"setup: step 1 has no command":       {Setup: []deploy.Step{{}}},
		`name: "a\nb" is not one line`:       {Name: "a\nb"},
		`env: "A=B" cannot be set`:           {Env: map[string]string{"A=B": ""}},
		"env: POOL_CPU is set by pool":       {Env: map[string]string{"POOL_CPU": "9"}},
		"tags: 33 tags":                      {Tags: manyTags},
		`tags: the key and value of "k"`:     {Tags: map[string]string{"k": strings.Repeat("v", 257)}},
		"files: an entry has no path":        {Files: []deploy.File{{}}},
		`files: dest "../x" is outside`:      {Files: []deploy.File{{Path: "a", Dest: "../x"}}},
		`secrets: "a/b" is not a plain`:      {Secrets: []deploy.Secret{{Name: "a/b", Env: "E"}}},
		`secrets: "a" is given twice`:        {Secrets: []deploy.Secret{{Name: "a", Env: "E"}, {Name: "a", Env: "F"}}},
		`secrets: "a" needs either`:          {Secrets: []deploy.Secret{{Name: "a", Env: "E", File: "f"}}},
		"tunnel: it needs master":            {Tunnel: true, Master: "head"},
		"port: 65536 is not a port":          {Port: 65536},
		"ready: waiting for the port":        {Ready: deploy.Ready{Port: true}},
		"ready: error parsing regexp":        {Ready: deploy.Ready{Log: "("}},
		`restart: "often" is neither`:        {Restart: "often"},
		"max_restarts: it cannot":            {MaxRestarts: -1},
		"ready_timeout: it cannot":           {ReadyTimeout: -time.Second},
		"time: it cannot":                    {Time: -time.Second},
		"grace: it cannot":                   {Grace: -time.Second},
		"lease: it must be at least":         {Lease: time.Millisecond},
		"request: the CPU range 4-2":         {Request: elastic.Request{CPU: 4, MaxCPU: 2}},
		"leader: a leader needs a name":      {Leader: &w{Command: []string{"a"}}},
		"leader: a leader cannot have":       {Leader: &w{Leader: &w{}}},
		"leader: command: there is nothing ": {Leader: &w{Name: "head"}},
	} {
		if worker.Command == nil {
			worker.Command = []string{"true"}
		}
		if err := worker.Validate(); assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "\n", "one fault gives one problem")
		}
	}
}

func TestValidateReportsEveryProblem(t *testing.T) {
	assert.EqualError(t, deploy.Worker{Port: -2, Time: -1}.Validate(),
		"command: there is nothing to run\nport: -2 is not a port\ntime: it cannot be negative")
}

func TestAppendedArgumentsReachAShellStringAsText(t *testing.T) {
	command := append(deploy.Shell(`printf '[%s]' "$@"`), "a b", "$HOME")
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).Output()
	require.NoError(t, err)
	assert.Equal(t, "[a b][$HOME]", string(output))
}
