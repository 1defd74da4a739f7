package sshpool

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/jobs"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/placement"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
	"github.com/pool/pool/sshpool/internal/transport"
)

const defaultTimeout = 10 * time.Second

// Pool is an inventory with its connections. It is safe for concurrent use.
type Pool struct {
	fleet     *fleet.Fleet
	launcher  *launch.Launcher
	dialer    *transport.Dialer
	reloading wait.Mutex
}

// New validates the config. It connects to each host when that is first needed.
func New(cfg Config) (*Pool, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	agents, err := agent.NewSupply(cfg.Agents, log)
	if err != nil {
		return nil, err
	}
	dialer := transport.NewDialer(transport.Options{Logger: log, Passphrase: cfg.Passphrase})
	pool := newPool(cfg, log, dialer, remote.SSH{Dialer: dialer, Agents: agents, Log: log})
	pool.launcher.KeepHashesIn(shipment.UserHashCache())
	return pool, nil
}

func newPool(cfg Config, log *slog.Logger, dialer *transport.Dialer, opener remote.Opener) *Pool {
	f := fleet.New(fleet.Options{Hosts: cfg.inventory(), Owner: cfg.owner(), Log: log, Opener: opener})
	policy, limits := cfg.rules()
	return &Pool{fleet: f, launcher: launch.New(f, policy, limits, cfg.Progress), dialer: dialer}
}

func (c Config) owner() string {
	if c.Owner == "" {
		return localUser()
	}
	return c.Owner
}

func (c Config) inventory() (hosts []fleet.HostOptions) {
	someElsewhere := slices.ContainsFunc(c.Hosts, func(h Host) bool { return !h.onLoopback() })
	for _, host := range c.Hosts {
		each := c.hostOptions(host)
		each.Entry.Site.AmongOthers = someElsewhere && host.onLoopback()
		hosts = append(hosts, each)
	}
	return hosts
}

func (c Config) rules() (placement.Policy, launch.Limits) {
	limits := launch.Limits{Admins: slices.Clone(c.Policy.Admins), MaxGPUs: c.Policy.MaxGPUs, MaxTime: c.Policy.MaxTime}
	return placement.Policy(c.Placement), limits
}

func (h Host) onLoopback() bool {
	name := cmp.Or(h.Hostname, h.Name)
	return strings.EqualFold(name, "localhost") || net.ParseIP(name).IsLoopback()
}

func localUser() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return "uid" + strconv.Itoa(os.Getuid())
}

// hostOptions fills in the defaults, and shares nothing with the caller's config.
func (c Config) hostOptions(h Host) fleet.HostOptions {
	site := wire.Site{
		Name:       h.Name,
		Address:    h.Address,
		CPU:        h.CPU,
		Memory:     int64(h.Memory),
		Scratch:    int64(h.Scratch),
		GPUs:       slices.Clone(h.GPUs),
		DetectGPUs: h.GPUs == nil,
		GPUIgnore:  slices.Clone(h.GPUIgnore),
		StateDir:   cmp.Or(h.StateDir, c.StateDir, wire.DefaultStateDir),
		DataDir:    cmp.Or(h.DataDir, c.DataDir),
		ScratchDir: cmp.Or(h.ScratchDir, c.ScratchDir),
		Admins:     slices.Clone(c.Policy.Admins),
	}
	dest := transport.Destination{
		Name:       h.Name,
		Hostname:   cmp.Or(h.Hostname, h.Name),
		Port:       cmp.Or(h.Port, c.SSH.Port),
		User:       cmp.Or(h.User, c.SSH.User),
		KeyFile:    cmp.Or(h.KeyFile, c.SSH.KeyFile),
		KnownHosts: c.SSH.KnownHosts,
		Config:     c.SSH.Config,
		OpenSSH:    cmp.Or(h.Transport, c.SSH.Transport) == OpenSSH,
		Timeout:    cmp.Or(c.SSH.Timeout, defaultTimeout),
	}
	return fleet.HostOptions{
		Entry:       placement.Entry{Site: site, Labels: maps.Clone(h.Labels), Disabled: h.Disabled, Exclusive: h.Exclusive},
		Destination: dest,
		ExtraArgs:   slices.Clone(h.ExtraArgs),
		Env:         maps.Clone(h.Env),
		Wake:        slices.Clone(h.Wake),
	}
}

// Owner is the owner of the nodes that this Pool starts.
func (p *Pool) Owner() string { return p.fleet.Owner }

// ErrNoNode means that a host knows no node by that id, live or ended.
var ErrNoNode = errors.New("no such node")

// alsoError keeps an error's text and kinds, and gives it one more kind.
type alsoError struct {
	error
	kind error
}

func (e alsoError) Unwrap() []error { return []error{e.error, e.kind} }

// public gives the errors from below the kinds that this package exports.
func public(err error) error {
	if input, ok := errors.AsType[*launch.InputError](err); ok {
		return mistake("%v", input)
	}
	if wire.HasCode(err, wire.NoNode) {
		return alsoError{err, ErrNoNode}
	}
	if errors.Is(err, jobs.ErrNotFound) {
		return alsoError{err, ErrNoJob}
	}
	return err
}

func mistake(format string, args ...any) error {
	return &ConfigError{Problems: []string{fmt.Sprintf(format, args...)}}
}

// hosts finds hosts by name. No names means all. It fails once the Pool is closed.
func (p *Pool) hosts(names []string) ([]*fleet.Host, error) {
	if err := p.fleet.Closed(); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return p.fleet.Hosts(), nil
	}
	var hosts []*fleet.Host
	seen := map[string]bool{}
	for _, name := range names {
		host := p.fleet.Host(name)
		if host == nil {
			return nil, mistake("there is no host %q in the inventory", name)
		}
		if !seen[name] {
			seen[name] = true
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

// handle reads a node id, which may be of a host that Reload has removed.
func (p *Pool) handle(id elastic.NodeID) (fleet.Handle, error) {
	name, pid, err := splitID(id)
	if err != nil {
		return fleet.Handle{}, err
	}
	hosts, err := p.hosts([]string{name})
	if err != nil {
		hosts = []*fleet.Host{p.fleet.Former(name)}
	}
	if hosts[0] == nil || errors.Is(err, ErrClosed) {
		return fleet.Handle{}, err
	}
	return fleet.Handle{Host: hosts[0], Ref: wire.Ref{PID: pid}}, nil
}

func splitID(id elastic.NodeID) (host string, pid int, err error) {
	host, digits, _ := strings.Cut(string(id), ":")
	number, err := strconv.ParseUint(digits, 10, 31)
	if host == "" || err != nil {
		return "", 0, mistake("%q is not a node id, which reads HOST:PID", id)
	}
	return host, int(number), nil
}

func (p *Pool) handles(ids []elastic.NodeID) ([]fleet.Handle, error) {
	if err := p.fleet.Closed(); err != nil {
		return nil, err
	}
	handles := make([]fleet.Handle, len(ids))
	for i, id := range ids {
		var err error
		if handles[i], err = p.handle(id); err != nil {
			return nil, err
		}
	}
	return handles, nil
}
