package transport

import (
	"errors"
	"fmt"
)

// Step is a stage on the way to a running command.
type Step string

// The steps, in their order.
const (
	StepConfig  Step = "ssh config"
	StepName    Step = "name"
	StepConnect Step = "connection"
	StepHostKey Step = "host key"
	StepLogin   Step = "login"
	StepSession Step = "session"
)

// Error says at which step a host failed, why, and what to do. It does not name the host.
type Error struct {
	Step Step
	// Err is the short cause. When a context ended the attempt, it is that context's error.
	Err error
	// Fix is empty when there is no advice to give.
	Fix string

	// refused marks a host key or login that was turned down, and would be again.
	refused bool
	// turnedAway marks a server that hung up before it spoke SSH, as a busy sshd does.
	turnedAway bool
}

// Error is "cause; fix".
func (e *Error) Error() string {
	if e.Fix == "" {
		return e.Err.Error()
	}
	return e.Err.Error() + "; " + e.Fix
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// ErrClosed is the cause of whatever a closed [Dialer] gives up or declines.
var ErrClosed = errors.New("the pool is closed")

const (
	useOpenSSH = "set transport: openssh"
	noReason   = "it gave no reason"
)

func failf(step Step, fix, format string, args ...any) *Error {
	return &Error{Step: step, Err: fmt.Errorf(format, args...), Fix: fix}
}

// asError returns the Error in err, or else makes err the cause of one.
func asError(step Step, err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Step: step, Err: err}
}

// atBastion words a bastion's failure as that of a host behind it.
func atBastion(name string, err error) *Error {
	e := *asError(StepConnect, err)
	e.Err = fmt.Errorf("bastion %s: %w", name, e.Err)
	e.refused, e.turnedAway = false, false // The bastion has had its own back-off and retries.
	return &e
}
