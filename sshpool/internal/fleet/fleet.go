// Package fleet is many hosts at once: fan-out, the reserve-and-commit start, leases and groups.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Options set up a Fleet.
type Options struct {
	Hosts    []HostOptions
	Owner    string
	Policy   placement.Policy
	Dialer   *transport.Dialer
	Opener   remote.Opener
	Log      *slog.Logger
	Progress func(host string, sent, total elastic.Bytes)
}

// HostOptions are one entry of the inventory.
type HostOptions struct {
	Entry     placement.Entry
	Target    transport.Target
	ExtraArgs []string
	Env       map[string]string
	Wake      []string
}

// Host is one entry of the inventory, with its connection.
type Host struct {
	*remote.Host
	Entry *placement.Entry

	index   int
	options *HostOptions
	// staging lets one start send files while the others wait to find them there.
	staging chan struct{}

	// These are guarded by the fleet's planning lock.
	pending []record.Node
	wokenAt time.Time
}

// Fleet is safe for concurrent use.
type Fleet struct {
	Hosts []*Host
	Owner string
	Log   *slog.Logger

	byName   map[string]*Host
	policy   placement.Policy
	dialer   *transport.Dialer
	tasks    *remote.Tasks
	hasher   shipment.Hasher
	progress func(host string, sent, total elastic.Bytes)

	// planning makes concurrent starts see each other's plans before the hosts do.
	planning sync.Mutex

	mu      sync.Mutex
	changed chan struct{}
}

// New connects to nothing. The Fleet takes over the Dialer.
func New(options Options) *Fleet {
	f := &Fleet{
		Owner: options.Owner, Log: options.Log, byName: map[string]*Host{}, policy: options.Policy, dialer: options.Dialer,
		tasks: remote.NewTasks(), progress: options.Progress, changed: make(chan struct{}),
	}
	shared := &remote.Shared{Opener: options.Opener, Log: options.Log, Tasks: f.tasks, Changed: f.announce}
	for i := range options.Hosts {
		o := &options.Hosts[i]
		host := &Host{Host: remote.NewHost(shared, o.Target, o.Entry.Site), Entry: &o.Entry, index: i, options: o, staging: make(chan struct{}, 1)}
		f.Hosts, f.byName[host.Name()] = append(f.Hosts, host), host
	}
	return f
}

// Close ends every connection and goroutine.
func (f *Fleet) Close() error {
	f.tasks.Close()
	return f.dialer.Close()
}

// Host returns nil for a name that is not in the inventory.
func (f *Fleet) Host(name string) *Host { return f.byName[name] }

// Dialer is for what needs no agent.
func (f *Fleet) Dialer() *transport.Dialer { return f.dialer }

func (f *Fleet) announce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.changed)
	f.changed = make(chan struct{})
}

// nextChange is closed when any host next changes. It is taken before the hosts are read.
func (f *Fleet) nextChange() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.changed
}

// pause waits for the event, which may be nil, for the limit at most.
func (f *Fleet) pause(ctx context.Context, event <-chan struct{}, limit time.Duration) error {
	select {
	case <-event:
	case <-time.After(limit):
	case <-ctx.Done():
	case <-f.tasks.Closed():
	}
	return cmp.Or(ctx.Err(), f.Closed())
}

// Closed is an error once Close has been called.
func (f *Fleet) Closed() error {
	select {
	case <-f.tasks.Closed():
		return transport.ErrClosed
	default:
		return nil
	}
}

// Each calls do for all items at once, and returns their errors by index. The dialer bounds
// the logins; a call on an open connection costs little, and one that stalls holds up no other.
func Each[T any](items []T, do func(i int, item T) error) []error {
	errs := make([]error, len(items))
	if len(items) == 1 {
		errs[0] = do(0, items[0])
		return errs
	}
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(i, item) })
	}
	all.Wait()
	return errs
}

// Join makes one error of every host's failure, a line each, or returns nil.
func Join(errs ...error) error {
	joined := multierror.Append(&multierror.Error{ErrorFormat: func(all []error) string {
		lines := make([]string, len(all))
		for i, err := range all {
			lines[i] = err.Error()
		}
		return strings.Join(lines, "\n")
	}}, errs...)
	if joined.Len() == 1 {
		return joined.Errors[0]
	}
	return joined.ErrorOrNil()
}

// kindError is an error of a sentinel's kind, with a text of its own.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func errorOf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

func newToken() string { return strings.ToLower(rand.Text()) }
