package dask_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/dask"
	"github.com/pool/pool/elastic"
)

// The replies here have the form of Dask 2026.8's. integration/engines has the real thing.

// workers makes an identity of entries such as "a:1 executing": a name and a state of one task.
func workers(entries ...string) string {
	var parts []string
	for i, entry := range entries {
		name, state, _ := strings.Cut(entry, " ")
		parts = append(parts, fmt.Sprintf(`"tcp://w%d": {"name": %q, "metrics": {"task_counts": {%q: 1}}}`, i, name, state))
	}
	return `{"workers": {` + strings.Join(parts, ",") + `}}`
}

// serve answers with the given bodies by path, and sends on the addresses that are to be retired.
func serve(t *testing.T, bodies map[string]string) (*dask.Scheduler, <-chan []string) {
	asked := make(chan []string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := bodies[strings.TrimPrefix(r.URL.Path, "/prefix/")]
		if r.Method == http.MethodPost {
			var request struct{ Workers []string }
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
			asked <- request.Workers
		}
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	scheduler, err := dask.New("ann:hunter2@" + server.Listener.Addr().String() + "/prefix")
	require.NoError(t, err)
	return scheduler, asked
}

func TestTheTargetInWorkersBecomesOneInNodes(t *testing.T) {
	type joined = map[elastic.NodeID]elastic.Load
	for name, c := range map[string]struct {
		target, nodes int
		identity      string
		joined        joined
	}{
		"from nothing":                 {3, 3, workers(), joined{}},
		"results alone are not work":   {1, 1, workers("a:1 memory", "gpu-2:7 executing"), joined{"a:1": {}, "gpu-2:7": {Busy: true}}},
		"a node of several processes":  {5, 3, workers("a:1-0 ready", "a:1-1 memory"), joined{"a:1": {Busy: true}}},
		"other workers count":          {3, 1, workers("tcp://10.0.0.1:4000 executing", "mine memory"), joined{}},
		"a worker named with a number": {0, 0, `{"workers": {"tcp://w": {"name": 0}}}`, joined{}},
	} {
		t.Run(name, func(t *testing.T) {
			scheduler, _ := serve(t, map[string]string{"api/v1/adaptive_target": fmt.Sprintf(`{"workers": %d}`, c.target), "json/identity.json": c.identity})
			demand, err := scheduler.Demand(t.Context())
			require.NoError(t, err)
			assert.Equal(t, elastic.Demand{MinNodes: c.nodes, Joined: c.joined}, demand)
		})
	}
}

func TestRetireSucceedsOnlyWhenNoWorkerOfTheNodeIsLeft(t *testing.T) {
	identity := workers("a:1-0 memory", "a:1-1 memory", "a:12 executing")
	for name, c := range map[string]struct {
		id    elastic.NodeID
		reply string
		asked []string
		want  error
	}{
		"all go":           {"a:1", `{"tcp://w0": {}, "tcp://w1": {}}`, []string{"tcp://w0", "tcp://w1"}, nil},
		"Dask keeps one":   {"a:1", `{"tcp://w0": {}}`, []string{"tcp://w0", "tcp://w1"}, elastic.ErrBusy},
		"it runs a task":   {"a:12", "", nil, elastic.ErrBusy},
		"it has no worker": {"b:1", "", nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			scheduler, requests := serve(t, map[string]string{"json/identity.json": identity, "api/v1/retire_workers": c.reply})
			assert.ErrorIs(t, scheduler.Retire(t.Context(), c.id), c.want)
			var asked []string
			if len(requests) > 0 {
				asked = <-requests
			}
			assert.ElementsMatch(t, c.asked, asked)
		})
	}
}

func TestAnAnswerThatIsNotDasksIsAnErrorWithoutThePassword(t *testing.T) {
	for want, bodies := range map[string]map[string]string{
		"DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": {},
		"has no /json/identity.json":                {"api/v1/adaptive_target": `{"workers": 1}`},
		"is not that of a Dask dashboard":           {"api/v1/adaptive_target": "<html>"},
		"has no number of workers":                  {"api/v1/adaptive_target": "{}"},
	} {
		scheduler, _ := serve(t, bodies)
		_, err := scheduler.Demand(t.Context())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyAnHTTPAddressIsTaken(t *testing.T) {
	for _, address := range []string{"", "tcp://head:8786", "http://", "head:port"} {
		_, err := dask.New(address)
		assert.ErrorContains(t, err, "dashboard, such as http://head:8787", address)
	}
}
