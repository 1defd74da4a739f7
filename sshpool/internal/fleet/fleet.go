package fleet

import (
	"crypto/rand"
	"log/slog"
	"strings"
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
	Hosts  []*Host
	Owner  string
	Log    *slog.Logger
	Tasks  *remote.Tasks
	Events *remote.Events

	byName map[string]*Host
}

// New connects to nothing.
func New(options Options) *Fleet {
	f := &Fleet{
		Owner:  options.Owner,
		Log:    options.Log,
		Tasks:  remote.NewTasks(),
		Events: &remote.Events{},
		byName: map[string]*Host{},
	}
	shared := &remote.Shared{Opener: options.Opener, Log: f.Log, Tasks: f.Tasks, Events: f.Events}
	for _, o := range options.Hosts {
		host := &Host{
			Host:        remote.NewHost(shared, o.Destination, o.Entry.Site),
			Entry:       &o.Entry,
			ExtraArgs:   o.ExtraArgs,
			Env:         o.Env,
			wakeCommand: o.Wake,
		}
		f.Hosts = append(f.Hosts, host)
		f.byName[host.Name()] = host
	}
	return f
}

// Close ends every connection and goroutine.
func (f *Fleet) Close() { f.Tasks.Close() }

// Closed is an error once Close has been called.
func (f *Fleet) Closed() error { return f.Tasks.Err() }

// Host returns nil for a name that is not in the inventory.
func (f *Fleet) Host(name string) *Host { return f.byName[name] }

// NewToken names a node, a start or a holder, uniquely across masters.
func NewToken() string { return strings.ToLower(rand.Text()) }
