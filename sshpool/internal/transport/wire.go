package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// wire is the bytes to and from a server, by TCP, a bastion or a ProxyCommand, as the net.Conn
// that x/crypto wants. It notes how far the server got, to explain a failure.
type wire struct {
	io.ReadWriteCloser
	answered func()

	greeting tail // what came before the SSH version
	spokeSSH atomic.Bool
	broken   atomic.Bool
	// proxyLog is the stderr of a ProxyCommand, and nil without one.
	proxyLog *tail
}

// run makes a ProxyCommand the wire.
func (w *wire) run(shell, command string) error {
	w.proxyLog = &tail{}
	c, err := startChild([]string{shell, "-c", "exec " + command}, detached, w.proxyLog.addLine)
	if err != nil {
		return failf(StepConnect, "check $SHELL", "cannot run the ProxyCommand: %w", err)
	}
	w.ReadWriteCloser = c
	return nil
}

// Read is called one byte at a time until the version line ends.
func (w *wire) Read(p []byte) (int, error) {
	n, err := w.ReadWriteCloser.Read(p)
	if n > 0 && !w.spokeSSH.Load() {
		w.answered()
		_, _ = w.greeting.Write(p[:n])
		w.spokeSSH.Store(bytes.Contains(p[:n], []byte("\n")) && strings.Contains(w.greeting.String(), "SSH-"))
	}
	if err != nil {
		w.broken.Store(true)
	}
	return n, err
}

// explain words a failure that came before the host key was seen.
func (w *wire) explain(ctx context.Context, r *route, err error) *Error {
	if ctx.Err() != nil {
		return interrupted(ctx, StepConnect)
	}
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return failf(StepConnect, useOpenSSH, "the built-in client has no %s algorithm in common with the server", mismatch.What)
	}
	if w.spokeSSH.Load() {
		return failf(StepConnect, "", "connection lost during the key exchange: %s", plainly(err))
	}
	if w.proxyLog != nil {
		_ = w.Close() // It waits for the last of stderr.
		return failf(StepConnect, "a proxy that has to prompt needs transport: openssh", "the proxy ended: %s", cmp.Or(w.proxyLog.oneLine(), noReason))
	}
	return hungUp(r, w.greeting.oneLine())
}

// hungUp is the error for a server that closed the connection before it spoke SSH.
func hungUp(r *route, greeting string) *Error {
	if greeting != "" && !strings.Contains(greeting, "MaxStartups") && !strings.Contains(greeting, "Not allowed at this time") {
		return failf(StepConnect, "check the port", "%s is not an SSH server: it says %.60q", r.address(), greeting)
	}
	e := failf(StepConnect, "it may be too busy (MaxStartups), or have banned this address for failed logins", "connection closed by the server")
	e.turnedAway = true
	return e
}

// plainly strips x/crypto's prefixes from an error.
func plainly(err error) string {
	if errors.Is(err, io.EOF) {
		return "closed by the server"
	}
	return printable(strings.NewReplacer("ssh: ", "", "handshake failed: ", "").Replace(rootCause(err).Error()))
}

// The rest of net.Conn has no use here: a wire is bounded by closing it.

func (*wire) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*wire) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*wire) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*wire) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*wire) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
