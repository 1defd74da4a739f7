package fleet

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pool/pool/sshpool/internal/remote"
)

// RetryEvery is how often to try again what gives no event, such as a host's coming back.
const RetryEvery = 3 * time.Second

// Options set up a Fleet.
type Options struct {
	Hosts  []HostOptions
	Owner  string
	Opener remote.Opener
	Log    *slog.Logger
}

// Fleet is safe for concurrent use.
type Fleet struct {
	Owner  string
	Log    *slog.Logger
	Tasks  *remote.Tasks
	Events *remote.Events

	shared    *remote.Shared
	inventory atomic.Pointer[Inventory]
	// mu is held by whoever replaces the inventory.
	mu sync.Mutex
}

// New connects to nothing.
func New(options Options) *Fleet {
	f := &Fleet{
		Owner:  options.Owner,
		Log:    options.Log,
		Tasks:  remote.NewTasks(),
		Events: &remote.Events{},
	}
	f.shared = &remote.Shared{Opener: options.Opener, Log: f.Log, Tasks: f.Tasks, Events: f.Events}
	var hosts []*Host
	for _, each := range options.Hosts {
		hosts = append(hosts, newHost(f.shared, each))
	}
	f.publish(hosts, nil)
	return f
}

// Close ends every connection and goroutine.
func (f *Fleet) Close() { f.Tasks.Close() }

// Closed is an error once Close has been called.
func (f *Fleet) Closed() error { return f.Tasks.Err() }

// NewToken names a node, a start or a holder, uniquely across masters.
func NewToken() string { return strings.ToLower(rand.Text()) }
