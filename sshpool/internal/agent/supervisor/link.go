//go:build linux

package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A supervisor listens on an abstract Unix socket, which no cleaner can delete and no full
// disk can block. A connection carries one request and one response, as frames of JSON.
// Agents of later versions speak to old supervisors, so these only ever gain fields.
const (
	opStop     = "stop"
	opRenew    = "renew"
	opConfirm  = "confirm"
	opAwait    = "await"
	opLog      = "log"
	opInput    = "input"
	opSignal   = "signal"
	opResize   = "resize"
	opAccept   = "accept"
	opReport   = "report"
	opDescribe = "describe"
	opDismiss  = "dismiss"
)

// answerLimit is how long a supervisor may take over a request that does not wait.
const answerLimit = 3 * time.Second

type request struct {
	Op      string   `json:"op"`
	Ending  Ending   `json:"ending,omitzero"`
	Ready   bool     `json:"ready,omitempty"`
	Final   bool     `json:"final,omitempty"`
	Offset  int64    `json:"offset,omitempty"`
	Consume bool     `json:"consume,omitempty"`
	Wait    bool     `json:"wait,omitempty"`
	Read    bool     `json:"read,omitempty"`
	Data    []byte   `json:"data,omitempty"`
	Signal  string   `json:"signal,omitempty"`
	Rows    int      `json:"rows,omitempty"`
	Columns int      `json:"columns,omitempty"`
	Environ [][]byte `json:"environ,omitempty"`
	Umask   int      `json:"umask,omitempty"`
	Code    int      `json:"code,omitempty"`
}

type response struct {
	Error       string          `json:"error,omitempty"`
	Taken       int64           `json:"taken,omitempty"`
	Status      record.Status   `json:"status,omitzero"`
	Accepted    bool            `json:"accepted,omitempty"`
	Description *Description    `json:"description,omitempty"`
	Excerpt     *record.Excerpt `json:"excerpt,omitempty"`
}

// Description is a node as its supervisor knows it, whatever has become of the ledger.
type Description struct {
	// Ledger is the account's folder in the node's state_dir.
	Ledger string `json:"ledger"`
	// Record has the node's present status.
	Record record.Record `json:"record"`
}

func address(token string, pid int) string { return fmt.Sprintf("@pool-%s-%d", token, pid) }

func sendJSON(conn net.Conn, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return wire.WriteFrame(conn, payload)
}

func receiveJSON(conn net.Conn, into any) error {
	payload, err := wire.ReadFrame(conn)
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, into)
}

func peerOf(conn net.Conn) (peer unix.Ucred) {
	peer.Uid = ^uint32(0)
	if socket, ok := conn.(*net.UnixConn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				if found, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
					peer = *found
				}
			})
		}
	}
	return peer
}

// Link is an agent's way to a supervisor.
type Link struct {
	Token   string
	Process record.Process
}

// LinkTo reaches the supervisor of a claim.
func LinkTo(claim record.Claim) Link { return Link{Token: claim.Token, Process: claim.Process} }

func (l Link) exchange(ctx context.Context, req request, limit time.Duration) (net.Conn, response, error) {
	conn, err := net.Dial("unix", address(l.Token, l.Process.PID))
	if err != nil {
		return nil, response{}, err
	}
	_ = conn.SetDeadline(time.Now().Add(limit))
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	var resp response
	if peer := peerOf(conn); int(peer.Pid) != l.Process.PID || int(peer.Uid) != os.Geteuid() {
		err = errors.New("another process has the supervisor's socket")
	} else if err = sendJSON(conn, req); err == nil {
		err = receiveJSON(conn, &resp)
	}
	if err == nil && resp.Error != "" {
		err = errors.New(resp.Error)
	}
	if err != nil {
		_ = conn.Close()
		return nil, resp, err
	}
	return conn, resp, nil
}

func (l Link) call(ctx context.Context, req request, limit time.Duration) (response, error) {
	conn, resp, err := l.exchange(ctx, req, limit)
	if err == nil {
		_ = conn.Close()
	}
	return resp, err
}

func (l Link) tell(ctx context.Context, req request, wait time.Duration) error {
	_, err := l.call(ctx, req, answerLimit+wait)
	return err
}

// Stop tells the node to end, and does not wait for that.
func (l Link) Stop(ctx context.Context, ending Ending) error {
	return l.tell(ctx, request{Op: opStop, Ending: ending}, 0)
}

// Renew begins the lease anew.
func (l Link) Renew(ctx context.Context) error { return l.tell(ctx, request{Op: opRenew}, 0) }

// Confirm extends the time that a gang's master has or, when final, lifts the limit.
func (l Link) Confirm(ctx context.Context, final bool) error {
	return l.tell(ctx, request{Op: opConfirm, Final: final}, 0)
}

// Await waits until the node is ready, if that is asked for, or else until the supervisor
// exits, which shows as an error.
func (l Link) Await(ctx context.Context, ready bool) (record.Status, error) {
	resp, err := l.call(ctx, request{Op: opAwait, Ready: ready}, answerLimit+wire.Poll)
	return resp.Status, err
}

// LogRequest says how far a reader has come.
type LogRequest struct {
	Offset int64
	// Consume lets the output before Offset go. Wait waits for the log to go on from there.
	Consume, Wait bool
	// Read asks for the output too.
	Read bool
}

// Log returns no excerpt if none was asked for, or if the supervisor is of a build that serves none.
func (l Link) Log(ctx context.Context, r LogRequest) (*record.Excerpt, error) {
	resp, err := l.call(ctx, request{Op: opLog, Offset: r.Offset, Consume: r.Consume, Wait: r.Wait, Read: r.Read}, answerLimit+wire.Poll)
	return resp.Excerpt, err
}

// Describe asks a supervisor about its node.
func (l Link) Describe(ctx context.Context) (Description, error) {
	resp, err := l.call(ctx, request{Op: opDescribe}, answerLimit)
	if err != nil || resp.Description == nil {
		return Description{}, cmp.Or(err, errors.New("the supervisor did not describe its node"))
	}
	return *resp.Description, nil
}

// Dismiss lets the supervisor of an ended node exit, if it lingers.
func (l Link) Dismiss(ctx context.Context) error { return l.tell(ctx, request{Op: opDismiss}, 0) }

// Input feeds the worker's stdin, and returns how much it has taken in all.
func (l Link) Input(ctx context.Context, args wire.InputArgs) (int64, error) {
	resp, err := l.call(ctx, request{Op: opInput, Offset: args.Offset, Data: args.Data, Final: args.Close}, answerLimit+wire.Poll)
	return resp.Taken, err
}

// Signal passes on a signal or a new terminal size.
func (l Link) Signal(ctx context.Context, args wire.SignalArgs) error {
	if args.Signal == "" {
		return l.tell(ctx, request{Op: opResize, Rows: args.Resize.Rows, Columns: args.Resize.Columns}, 0)
	}
	return l.tell(ctx, request{Op: opSignal, Signal: args.Signal}, 0)
}

// Accept returns the worker's next call through its tunnel, or nil if none came in time.
func (l Link) Accept(ctx context.Context) (net.Conn, error) {
	conn, resp, err := l.exchange(ctx, request{Op: opAccept}, answerLimit+wire.Poll)
	if err != nil {
		return nil, err
	}
	if !resp.Accepted {
		return nil, conn.Close()
	}
	return conn, conn.SetDeadline(time.Time{})
}
