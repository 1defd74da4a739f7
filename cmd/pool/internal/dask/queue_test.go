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

// site is a scheduler that wants target workers, and has some: each is a name in JSON and a number of tasks.
func site(target int, workers ...string) map[string]string {
	var list []string
	table := "<table><thead><tr>\n<th> Worker </th><th> Cores </th>\n<th> Processing </th></tr></thead>"
	for i, entry := range workers {
		name, tasks, _ := strings.Cut(entry, " ")
		list = append(list, fmt.Sprintf(`{"name": %s, "address": "tcp://w%d"}`, name, i))
		table += fmt.Sprintf("<tr >\n<td><a href=\"x\">tcp://w%d</a></td>\n<td data-sort=\"0\"> 0 </td><td> %s </td></tr>", i, tasks)
	}
	return map[string]string{
		"api/v1/adaptive_target": fmt.Sprintf(`{"workers": %d}`, target),
		"api/v1/get_workers":     `{"workers": [` + strings.Join(list, ",") + `]}`,
		"info/main/workers.html": table,
	}
}

func with(bodies map[string]string, path, body string) map[string]string {
	bodies[path] = body
	return bodies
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
		site   map[string]string
		nodes  int
		joined joined
	}{
		"from nothing":                     {site(3), 3, joined{}},
		"idle and busy":                    {site(1, `"a:1" 0`, `"gpu-2:7" 10`), 1, joined{"a:1": {}, "gpu-2:7": {Busy: true}}},
		"what is not plainly idle is busy": {site(1, `"a:1" ?`), 1, joined{"a:1": {Busy: true}}},
		"a node of several processes":      {site(5, `"a:1-0" 1`, `"a:1-1" 0`), 3, joined{"a:1": {Busy: true}}},
		"other workers count":              {site(4, `"tcp://10.0.0.1:4000" 1`, `"mine" 0`, `0 0`), 1, joined{}},
	} {
		t.Run(name, func(t *testing.T) {
			scheduler, _ := serve(t, c.site)
			demand, err := scheduler.Demand(t.Context())
			require.NoError(t, err)
			assert.Equal(t, elastic.Demand{MinNodes: c.nodes, Joined: c.joined}, demand)
		})
	}
}

func TestRetireSucceedsOnlyWhenNoWorkerOfTheNodeIsLeft(t *testing.T) {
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
			scheduler, requests := serve(t, with(site(0, `"a:1-0" 0`, `"a:1-1" 0`, `"a:12" 1`), "api/v1/retire_workers", c.reply))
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
		"has no table of workers":                   with(site(1), "info/main/workers.html", "<tr><th>Worker</th></tr>"),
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
