package transport

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"syscall"
)

// connect reaches a host's SSH port and lets talk use the wire, all within one attempt.
// Unless talk succeeds the wire is closed.
func (d *Dialer) connect(ctx context.Context, r *route, talk func(context.Context, *attempt, *wire) error) error {
	var via *connection
	if r.via != nil && !r.OpenSSH {
		var err error
		if via, err = d.bastion(ctx, r.via); err != nil {
			return atBastion(r.via.Name, err)
		}
	}
	return d.attempt(ctx, r, func(ctx context.Context, a *attempt) error {
		d.log.DebugContext(ctx, "connecting", "host", r.Name, "address", r.address(), "proxy", r.proxyName())
		w := &wire{answered: a.answered}
		var err error
		switch {
		case via != nil:
			w.ReadWriteCloser, err = d.tunnel(ctx, via, r)
		case r.via != nil:
			err = w.run("/bin/sh", tokens{settings: r.settings}.expand(jumpCommand(d.systemSSH(), r.via, detached)))
		case r.proxyCommand != "":
			err = w.run(cmp.Or(os.Getenv("SHELL"), "/bin/sh"), r.proxyCommand)
		case d.dial != nil:
			w.ReadWriteCloser, err = d.dial(r.address())
		default:
			w.ReadWriteCloser, err = dialTCP(ctx, r)
		}
		if err != nil {
			return err
		}

		stop := context.AfterFunc(ctx, func() { _ = w.Close() })
		err = talk(ctx, a, w)
		if !stop() && err == nil {
			err = interrupted(ctx, StepLogin)
		}
		if err != nil {
			_ = w.Close()
		}
		return err
	})
}

// proxyName leaves out the text of a ProxyCommand, which may hold a password.
func (r *route) proxyName() string {
	switch {
	case r.via != nil:
		return r.via.Name
	case r.proxyCommand != "":
		return "ProxyCommand"
	}
	return "none"
}

func dialTCP(ctx context.Context, r *route) (net.Conn, error) {
	var dialer net.Dialer
	if ip := net.ParseIP(r.answer.one("bindaddress")); ip != nil {
		dialer.LocalAddr = &net.TCPAddr{IP: ip}
	}
	network := "tcp"
	switch r.answer.one("addressfamily") {
	case "inet":
		network = "tcp4"
	case "inet6":
		network = "tcp6"
	}
	conn, err := dialer.DialContext(ctx, network, r.address())
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	switch {
	case err == nil:
		return ackAtOnce(conn), nil
	case ctx.Err() != nil && isLookup:
		return nil, interrupted(ctx, StepName)
	case ctx.Err() != nil:
		return nil, interrupted(ctx, StepConnect)
	case isLookup:
		return nil, unresolved(r, lookup.Err)
	}
	return nil, unreachable(r, rootCause(err))
}

func unresolved(r *route, why string) *Error {
	return failf(StepName, "check the spelling, or give the host a hostname", "cannot resolve %s: %s", r.host, why)
}

func unreachable(r *route, cause error) *Error {
	e := &Error{Step: StepConnect, Err: cause, Fix: "check that the host is on, and the network to it"}
	if cause.Error() == syscall.ECONNREFUSED.Error() { // From a bastion or from ssh it comes as text.
		e.Fix = "check that sshd listens on " + r.address()
	}
	return e
}

// rootCause drops the operation and the path or address, which the caller words better.
func rootCause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
