//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// TryLoginCommand is the agent's subcommand that runs TryLogin.
const TryLoginCommand = "try-login"

// TryLogin captures the login environment as a start would, and then kills whatever the
// profile left running. It is a process of its own so that it can be their subreaper.
func TryLogin() error {
	const token = "trylogin"
	self, err := proc.Read(os.Getpid())
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	listener, err := net.Listen("unix", address(token, os.Getpid()))
	if err != nil {
		return err
	}
	children, reports := proc.NewChildren(), make(chan request)
	go acceptAll(listener, func(conn net.Conn) {
		if req, ok := takeRequest(conn); ok {
			deliverReport(reports, req)
		}
		_ = conn.Close()
	})
	_, failure := captureLogin(context.Background(), children, reports, loginOrders{token: token, env: os.Environ()})
	for since := time.Now(); children.Any() && time.Since(since) < stuckAfter; time.Sleep(time.Millisecond) {
		table, err := proc.Scan()
		if err != nil {
			return fmt.Errorf("ending the login shell: %w", err)
		}
		for _, p := range table.Members(proc.Tree{Roots: []record.Process{self.Process}}) {
			_ = proc.Signal(p.Process, unix.SIGKILL)
		}
	}
	return failure
}
