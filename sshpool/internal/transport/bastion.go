package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// bastions is the one connection to each bastion that all hosts behind it share.
type bastions struct {
	locks gates
	last  sync.Map // route id to bastionLogin
}

// bastionLogin is the outcome of the latest login to a bastion.
type bastionLogin struct {
	conn *connection
	err  error
	at   time.Time
}

func (d *Dialer) bastion(ctx context.Context, r *route) (*connection, error) {
	id, asked := r.id(), time.Now()
	unlock, err := d.bastions.locks.get(id, 1).enter(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()

	stored, _ := d.bastions.last.Load(id)
	last, _ := stored.(bastionLogin)
	if last.err != nil && last.at.After(asked) { // All who queued behind a failure share it.
		return nil, last.err
	}
	if last.conn != nil {
		select {
		case <-last.conn.ended:
		default:
			return last.conn, nil
		}
	}

	var conn *connection
	err = d.backoff.try(r, func() (err error) {
		conn, err = d.login(ctx, r, nil)
		return err
	})
	if err != nil {
		if ctx.Err() == nil {
			d.bastions.last.Store(id, bastionLogin{err: err, at: time.Now()})
		}
		return nil, err
	}
	d.bastions.last.Store(id, bastionLogin{conn: conn})
	d.wg.Go(func() { d.keepAlive(conn, r) })
	return conn, nil
}

// keepAlive closes a bastion's connection when it stops answering, or the Dialer closes.
func (d *Dialer) keepAlive(conn *connection, r *route) {
	defer conn.close()
	defer context.AfterFunc(d.life, conn.close)()
	for {
		select {
		case <-conn.ended:
			return
		case <-time.After(r.Timeout / 2):
		}
		silent := time.AfterFunc(r.Timeout, func() {
			d.log.Debug("the bastion has gone silent", "bastion", r.Name)
			conn.close()
		})
		_, _, err := conn.SendRequest("keepalive@openssh.com", true, nil)
		silent.Stop()
		if err != nil {
			return
		}
	}
}

// tunnel opens a connection from a bastion to the route's host. It returns one end of a pipe,
// because closing a channel unblocks its reader only when the bastion replies.
func (d *Dialer) tunnel(ctx context.Context, via *connection, r *route) (io.ReadWriteCloser, error) {
	near, far := net.Pipe()
	opened := make(chan error, 1)
	d.wg.Go(func() {
		defer far.Close()
		channel, requests, err := via.OpenChannel("direct-tcpip", ssh.Marshal(struct {
			Host       string
			Port       uint32
			Origin     string
			OriginPort uint32
		}{r.host, uint32(r.port), "127.0.0.1", 65535}))
		if opened <- err; err != nil {
			return
		}
		var wg sync.WaitGroup
		wg.Go(func() { ssh.DiscardRequests(requests) })
		wg.Go(func() {
			_, _ = io.Copy(channel, far)
			_ = channel.Close()
		})
		_, _ = io.Copy(far, channel)
		_ = far.Close()
		_ = channel.Close()
		wg.Wait()
	})

	select {
	case err := <-opened:
		if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
			return nil, notForwarded(r, refusal.Reason == ssh.Prohibited, refusal.Message)
		}
		if err != nil {
			return nil, atBastion(r.via.Name, errors.New("connection lost"))
		}
		return near, nil
	case <-ctx.Done():
		_ = near.Close()
		return nil, interrupted(ctx, StepConnect)
	}
}

// notForwarded words a bastion's reason for not reaching the route's host.
func notForwarded(r *route, prohibited bool, message string) *Error {
	message = strings.ToLower(printable(message))
	switch {
	case prohibited:
		return failf(StepConnect, "have AllowTcpForwarding set there, or use: ProxyCommand ssh "+r.via.Name+" nc %h %p",
			"bastion %s does not forward connections", r.via.Name)
	case strings.Contains(message, "name"): // getaddrinfo's messages all have the word, and connect's do not.
		return unresolved(r, message)
	}
	return unreachable(r, errors.New(message))
}
