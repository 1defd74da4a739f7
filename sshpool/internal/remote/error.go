package remote

import (
	"errors"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Error is a failure on one host.
type Error struct {
	Host string
	Err  error
	// Lost means that the call may have been carried out, and its reply never came.
	Lost bool
}

func (e *Error) Error() string { return e.Host + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// IsLost reports whether a call's outcome is unknown.
func IsLost(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Lost
}

// IsAnswer reports whether the error is the agent's own word, so that asking again is no use.
func IsAnswer(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok
}

// Cause is the error without the host's name.
func Cause(err error) error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // Only the outermost layer is to go.
		return e.Err
	}
	return err
}
