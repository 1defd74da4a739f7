//go:build linux

package fakehost

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/server"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

const (
	oneWay    = time.Millisecond
	loginTime = 20 * time.Millisecond
)

// Link is one master's way to the lab's hosts. It is a remote.Opener.
type Link struct {
	lab    *Lab
	dialer *transport.Dialer

	mu       sync.Mutex
	dropped  bool
	silent   map[*Host]bool
	sessions map[*conn]*Host
	logins   map[*Host]int
}

// NewLink reaches every host.
func (l *Lab) NewLink() *Link {
	return &Link{
		lab:      l,
		dialer:   transport.NewDialer(transport.Options{Dial: l.dialSSHD}),
		silent:   map[*Host]bool{},
		sessions: map[*conn]*Host{},
		logins:   map[*Host]int{},
	}
}

// Open starts an agent.
func (l *Link) Open(ctx context.Context, opening remote.Opening) (transport.Stream, error) {
	host := l.lab.hosts[opening.Destination.Name]
	if l.Silent(host) {
		wait.Pause(ctx, opening.Destination.Timeout)
		return nil, cmp.Or(ctx.Err(), error(&transport.Error{Step: transport.StepConnect, Err: errors.New("no answer")}))
	}
	if !wait.Pause(ctx, loginTime) {
		return nil, ctx.Err()
	}
	if err := l.logIn(ctx, opening.Destination); err != nil {
		return nil, err
	}
	opening.LoggedIn()

	l.mu.Lock()
	defer l.mu.Unlock()
	host.mu.Lock()
	defer host.mu.Unlock()
	if !host.on || l.dropped {
		return nil, &transport.Error{Step: transport.StepConnect, Err: syscall.ECONNREFUSED}
	}
	user := cmp.Or(opening.Destination.User, "ann")
	env := []string{"USER=" + user, "HOME=/home", "SSH_CONNECTION=master 1 " + host.Name + " 22"}
	agent := host.newProcess(nil, uidOf(user), Agent, []string{"pool-agent"}, env)
	ours, theirs := connect(nil, agent, 0)
	for _, f := range []*flow{ours.in, ours.out} {
		f.delay, f.silent = oneWay, l.silent[host]
	}
	maps.DeleteFunc(l.sessions, func(c *conn, h *Host) bool { return !c.peer.Alive() && !l.silent[h] })
	l.sessions[ours] = host
	l.logins[host]++
	agent.run(func(p *Process) int {
		if server.Serve(p.life, p.System(), &framed{conn: theirs}, opening.Args) != nil {
			return 1
		}
		return 0
	})
	return &framed{conn: ours}, nil
}

// Logins counts the agents that this link has started on a host.
func (l *Link) Logins(host *Host) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.logins[host]
}

// Silent reports whether the link to a host is silenced.
func (l *Link) Silent(host *Host) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.silent[host]
}

// Cut breaks the connections to a host, and loses what is on its way. New ones can be made.
func (l *Link) Cut(host *Host) {
	l.each(host, func(f *flow) { f.packets, f.ended = nil, true })
}

// Drop cuts every connection for good, as when the master is killed.
func (l *Link) Drop() {
	l.mu.Lock()
	l.dropped = true
	l.mu.Unlock()
	for _, host := range l.lab.hosts {
		l.Cut(host)
		l.Mend(host)
	}
}

// Silence lets nothing through to or from a host, until Mend delivers all that was held up.
func (l *Link) Silence(host *Host) { l.setSilent(host, true) }

// Mend ends a silence.
func (l *Link) Mend(host *Host) { l.setSilent(host, false) }

func (l *Link) setSilent(host *Host, silent bool) {
	l.mu.Lock()
	l.silent[host] = silent
	l.mu.Unlock()
	l.each(host, func(f *flow) { f.silent = silent })
}

func (l *Link) each(host *Host, change func(*flow)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for session, to := range l.sessions {
		if to == host {
			session.in.set(func() { change(session.in) })
			session.out.set(func() { change(session.out) })
		}
	}
}
