package workerkey

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/deploy"
)

// Other builds share hosts with this one and compute these values too, so none may ever change.
func TestVersionsKeepTheirValues(t *testing.T) {
	sleep := deploy.Worker{Command: []string{"sleep", "600"}}
	everything := deploy.Worker{
		Command:     []string{"python", "train.py"},
		NoExtraArgs: true,
		Env:         map[string]string{"A": "1", "B": "2"},
		Activate:    "conda activate ml",
		Workdir:     "~/work",
		Secrets:     []deploy.Secret{{Name: "b", Env: "B"}, {Name: "a", Env: "A"}},
		Setup:       []deploy.Step{{Command: []string{"true"}}, {Command: []string{"make"}, Once: true}},
		Teardown:    []string{"sync"},
		Master:      "head:8786",
		Port:        deploy.AutoPort,
		Restart:     deploy.RestartAlways,
		MaxRestarts: 3,
		Grace:       deploy.NoGrace,
		Time:        time.Hour,
		Leader:      &deploy.Worker{Name: "head"},
		Enforce:     true,
		Preemptible: true,
	}
	tunnelled := deploy.Worker{Master: "127.0.0.1:1", Tunnel: true, NoLoginShell: true, MaxRestarts: 3, Grace: time.Minute}
	for _, c := range []struct {
		worker             deploy.Worker
		revision, settings string
	}{
		{sleep, "9c2abdca", "44136fa3"},
		{everything, "4fe1f994", "58b79bc2"},
		{tunnelled, "4b7a959b", "97a5d433"},
	} {
		assert.Equal(t, c.revision, Revision(c.worker, "files"))
		assert.Equal(t, c.settings, Settings(c.worker))
	}
	assert.Equal(t, "fe6db5ca5f086dd7732341865e2037c8", OnceKey(everything, 1, map[string]string{"SITE": "lab"}, "files"))
}

func TestRevisionsHoldEachWayOfWritingWhatIsEmpty(t *testing.T) {
	empty := deploy.Worker{Command: []string{}, Env: map[string]string{}, Setup: []deploy.Step{}, Teardown: []string{}}
	mixed := deploy.Worker{Env: map[string]string{}}
	revisions := Revisions(mixed, "files")
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(revisions))), 16)
	for _, w := range []deploy.Worker{{}, empty, mixed} {
		assert.Contains(t, revisions, Revision(w, "files"))
		assert.ElementsMatch(t, revisions, Revisions(w, "files"))
	}
	assert.NotContains(t, revisions, Revision(deploy.Worker{Teardown: []string{"sync"}}, "files"))
}
