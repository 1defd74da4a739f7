package web

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

const (
	patience = time.Minute
	poll     = 20 * time.Millisecond
	// markup would be an element, a quote's end, a new line, an escape sequence, a reversal
	// and bad UTF-8, if it did not stay text.
	markup = `"><img src=data:, onerror=alert(1)></main>` + "\n\x1b[2J\u202e\xff"
	// spelled is markup as a reader should see it.
	spelled = `"><img src=data:, onerror=alert(1)></main>\n\x1b[2J\u202e\xff`
)

func node(id elastic.NodeID, owner, worker string, cpu int, gib elastic.Bytes, gpus ...string) elastic.Node {
	return elastic.Node{
		ID: id, State: elastic.Running, Account: "lab", Owner: owner, Worker: worker,
		Resources: elastic.Resources{CPU: cpu, Memory: gib * elastic.GiB, GPUs: gpus},
		Command:   []string{"private-command"}, Workdir: "/private-workdir", Reason: "private-reason",
	}
}

// busyLab has a host in each state, and a GPU in each.
func busyLab() sshpool.Status {
	card := func(id string, state sshpool.GPUState, percent int, nodes ...elastic.NodeID) sshpool.GPU {
		return sshpool.GPU{
			ID: id, Model: "A100-SXM4-80GB", State: state, Nodes: nodes,
			Utilization: &percent, MemorySize: new(80 * elastic.GiB), MemoryUsed: new(elastic.Bytes(percent/2) * elastic.GiB),
		}
	}
	outside := card("1", sshpool.GPUOutside, 40)
	outside.Outsider = "bob"
	queued := node("gpu01:4300", "speech", "sweep", 8, 32)
	queued.State = elastic.Queued
	size := func(cpu int, gib elastic.Bytes, gpus ...string) elastic.Resources {
		return elastic.Resources{CPU: cpu, Memory: gib * elastic.GiB, Scratch: 2 * elastic.TiB, GPUs: gpus}
	}
	use := &sshpool.HostUse{Load: 16.25, MemoryUsed: 130 * elastic.GiB, MemorySize: 512 * elastic.GiB, DiskUsed: 1200 * elastic.GiB, DiskSize: 2 * elastic.TiB}
	return sshpool.Status{Hosts: []sshpool.HostStatus{
		{
			Name: "gpu01", State: sshpool.HostUp, Labels: map[string]string{"rack": "a", "gpu": "a100"},
			Total: size(64, 512, "0", "1", "2", "3"), Free: size(40, 384, "2"), Use: use,
			Nodes: []elastic.Node{node("gpu01:4100", "vision", "train", 12, 64, "0"), node("gpu01:4200", "vision", "train", 12, 64, "0"), queued},
			GPUs: []sshpool.GPU{
				card("0", sshpool.GPUTaken, 97, "gpu01:4100", "gpu01:4200"), outside, card("2", sshpool.GPUFree, 0),
				{ID: "3", State: sshpool.GPUUnknown, Reason: "driver mismatch"},
			},
		},
		{
			Name: "cpu01", State: sshpool.HostDraining, Reason: "fan replacement", Total: size(128, 512), Free: size(32, 256), Use: use,
			Nodes: []elastic.Node{node("cpu01:977", "speech", "dask", 96, 256)},
		},
		{Name: "gpu02", State: sshpool.HostUnreachable, Reason: "connection refused", Total: size(64, 512)},
		{Name: "big", State: sshpool.HostUp, Reason: "the same machine as gpu01", SameAs: "gpu01", Total: size(64, 512), Free: size(40, 384), Use: use},
	}}
}

// markedUpLab has markup wherever a user or a host chooses the words.
func markedUpLab() sshpool.Status {
	status := busyLab()
	host := &status.Hosts[0]
	host.Reason, host.Labels = markup, map[string]string{markup: markup}
	for i := range host.Nodes {
		host.Nodes[i].Owner, host.Nodes[i].Worker, host.Nodes[i].Account = markup, markup, markup
	}
	host.GPUs[1].Outsider, host.GPUs[2].Model, host.GPUs[3].Reason = markup, markup, markup
	return status
}

// site is a Server on loopback, whose hosts say what the test tells them to.
type site struct {
	url    string
	status atomic.Pointer[sshpool.Status]
	looks  atomic.Int64
	stop   func()
}

func newSite(t *testing.T, status sshpool.Status, interval time.Duration, names ...string) *site {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &site{url: "http://" + listener.Addr().String()}
	s.status.Store(&status)
	server := Server{Interval: interval, Names: names, Logger: slog.New(slog.DiscardHandler)}
	server.Status = func(context.Context) (sshpool.Status, error) {
		s.looks.Add(1)
		return *s.status.Load(), nil
	}
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { assert.ErrorIs(t, server.Serve(ctx, listener), context.Canceled) })
	s.stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(s.stop)
	return s
}

// ask always connects to loopback: name is only what the request calls the server.
func (s *site) ask(t *testing.T, method, name, path string) (code int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.url+path, nil)
	if !assert.NoError(t, err) {
		return 0, ""
	}
	request.Host = name
	response, err := http.DefaultClient.Do(request)
	if !assert.NoError(t, err) {
		return 0, ""
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return response.StatusCode, string(data)
}

func (s *site) get(t *testing.T, path string) string {
	t.Helper()
	code, body := s.ask(t, http.MethodGet, "", path)
	assert.Equal(t, http.StatusOK, code, body)
	return body
}

func paths() []string { return []string{"/", "/api/status", "/metrics"} }
