//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// The agent's subcommands that this package implements.
const (
	SuperviseCommand = "supervise"
	ReportCommand    = "report-environment"
	ReenterCommand   = "reenter-shell"
)

// launchLimit allows for a host that is very busy.
const launchLimit = 30 * time.Second

// Orders is all that a supervisor is told.
type Orders struct {
	Site wire.Site
	// Data and Scratch are the account's folders.
	Data, Scratch string
	// Environ is the SSH session's environment.
	Environ []string
	Record  record.Record
	Spec    wire.Spec
	// Heir, unless nil, says how to end a node that has lost its supervisor.
	Heir *Ending
}

// Ending is why a node ends, and how long its processes have after TERM.
type Ending struct {
	Cause  record.Cause  `json:"cause"`
	Reason string        `json:"reason,omitempty"`
	Grace  time.Duration `json:"grace_ns"`
}

// Recruit is a supervisor that listens, and runs nothing until it gets its orders. It
// exits if the agent dies first, so a worker never runs without a claim.
type Recruit struct {
	*proc.Child
	link net.Conn
}

// Launch starts a supervisor for the token.
func Launch(children *proc.Children, token string) (*Recruit, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "agent"), os.NewFile(uintptr(pair[1]), "supervisor")
	link, err := net.FileConn(ours)
	_ = ours.Close()
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	// One thread of Go keeps it small on a host with hundreds of CPUs.
	child, err := children.Start(proc.Command{
		Path: "/proc/self/exe", Args: []string{"pool-agent", SuperviseCommand, token},
		Env: overlay(os.Environ(), map[string]string{"GOMAXPROCS": "1"}), Dir: "/", Files: []*os.File{theirs},
	})
	_ = theirs.Close()
	if err == nil {
		_ = link.SetDeadline(time.Now().Add(launchLimit))
		_, err = io.ReadFull(link, make([]byte, 1))
	}
	if err != nil {
		_ = link.Close()
		return nil, fmt.Errorf("starting a supervisor: %w", err)
	}
	return &Recruit{Child: child, link: link}, nil
}

// Order sets the supervisor to work.
func (r *Recruit) Order(orders Orders) error {
	return errors.Join(wire.Send(r.link, "orders", orders), r.link.Close())
}

// Dismiss lets it exit with nothing done.
func (r *Recruit) Dismiss() { _ = r.link.Close() }

// takeOrders is the recruit's side.
func takeOrders() (Orders, error) {
	if _, err := os.Stdin.Write([]byte{0}); err != nil {
		return Orders{}, err
	}
	_, value, err := wire.Receive(os.Stdin)
	if err != nil {
		return Orders{}, err
	}
	return wire.Decode[Orders](value)
}
