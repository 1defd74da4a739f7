package web

import (
	"bytes"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

// sample is one look at the hosts. Each form of it is made once, when it is first asked for.
type sample struct {
	page, json func() ([]byte, error)
	metrics    func() http.Handler
}

func newSample(status sshpool.Status, taken time.Time, interval time.Duration) *sample {
	status = withoutPrivate(status)
	return &sample{
		page: sync.OnceValues(func() ([]byte, error) { return renderPage(newOverview(status, taken, interval)) }),
		json: sync.OnceValues(func() ([]byte, error) {
			var out bytes.Buffer
			err := render.JSON(&out, status, false)
			return out.Bytes(), err
		}),
		metrics: sync.OnceValue(func() http.Handler { return metricsHandler(status, taken) }),
	}
}

// withoutPrivate leaves out what the hosts tell only a node's own account. There is no login
// here, and even loopback is open to every account of this machine.
func withoutPrivate(status sshpool.Status) sshpool.Status {
	status.Hosts = slices.Clone(status.Hosts)
	for i := range status.Hosts {
		nodes := slices.Clone(status.Hosts[i].Nodes)
		for j := range nodes {
			// A node's reason can quote its command or its output.
			nodes[j].Command, nodes[j].Workdir, nodes[j].Reason = nil, "", ""
		}
		status.Hosts[i].Nodes = nodes
	}
	return status
}
