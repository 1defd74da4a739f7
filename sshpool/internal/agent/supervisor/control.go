//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (n *node) serve(listener net.Listener) {
	acceptAll(listener, func(conn net.Conn) { go n.answer(conn) })
}

// takeRequest reads a request, from this account only.
func takeRequest(conn net.Conn) (req request, ok bool) {
	_ = conn.SetDeadline(time.Now().Add(2*wire.Poll + answerLimit))
	ok = int(peerOf(conn).Uid) == os.Geteuid() && receiveJSON(conn, &req) == nil
	return req, ok
}

func (n *node) answer(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	req, ok := takeRequest(conn)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), wire.Poll)
	defer cancel()
	var resp response
	var err error
	switch req.Op {
	case opAccept:
		n.handOver(ctx, conn)
		return
	case opAwait:
		resp.Status = n.await(ctx, req.Ready)
	case opDescribe:
		resp.Description = n.describe()
	case opLog:
		resp.Excerpt = n.readLog(ctx, req)
	case opInput:
		resp.Taken, err = n.console.feed(req.Offset, req.Data, req.Final)
	default:
		err = n.obey(req)
	}
	if err != nil {
		resp.Error = err.Error()
	}
	_ = sendJSON(conn, resp)
}

func (n *node) obey(req request) error {
	switch req.Op {
	case opStop:
		n.stop(req.Ending)
	case opRenew:
		if n.lease != nil {
			n.lease.Reset(leaseTerm(n.claim()))
		}
	case opConfirm:
		return n.confirmed(req.Final)
	case opDismiss:
		n.dismiss()
	case opSignal:
		return n.signalWorker(req.Signal)
	case opResize:
		return n.console.resize(wire.Terminal{Rows: req.Rows, Columns: req.Columns})
	case opReport:
		deliverReport(n.reports, req)
	default:
		return fmt.Errorf("this node's supervisor is older, and does not know %q", req.Op)
	}
	return nil
}

func (n *node) readLog(ctx context.Context, req request) *record.Excerpt {
	for more := n.output.past(req.Offset, req.Consume); req.Wait && more != nil; more = n.output.past(req.Offset, false) {
		n.mu.Lock()
		ended, changed := n.lingering, n.changed
		n.mu.Unlock()
		if ended || ctx.Err() != nil {
			break
		}
		select {
		case <-more:
		case <-changed:
		case <-ctx.Done():
		}
	}
	if !req.Read {
		return nil
	}
	return new(n.output.from(req.Offset))
}

// deliverReport hands over an environment before the reporter may exit.
func deliverReport(reports chan<- request, report request) {
	select {
	case reports <- report:
	case <-time.After(answerLimit):
	}
}

func (n *node) confirmed(final bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.ending.Cause == record.CauseGang:
		return errors.New("the confirmation came too late")
	case n.confirm == nil:
	case final:
		n.confirm.Stop()
		n.confirm = nil
	default:
		n.confirm.Reset(n.spec.Confirm)
	}
	return nil
}

// await reports the end only while this process lingers. Otherwise the caller learns of it when this process exits.
func (n *node) await(ctx context.Context, ready bool) record.Status {
	for {
		n.mu.Lock()
		status, changed := n.status, n.changed
		n.mu.Unlock()
		if (ready && status.WasReady) || status.State == record.StateExited || ctx.Err() != nil {
			return status
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (n *node) signalWorker(name string) error {
	n.mu.Lock()
	worker := n.worker
	n.mu.Unlock()
	number := unix.SignalNum(name)
	if number == 0 {
		return fmt.Errorf("%q is not a signal", name)
	}
	if worker != nil {
		n.children.SignalGroup(worker, number)
	}
	return nil
}
