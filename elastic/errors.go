package elastic

import (
	"errors"
	"strings"
)

// The errors of a Factory. Test for them with errors.Is: the text says more.
var (
	// ErrNoCapacity means not now: the request may fit once other nodes end or hosts return.
	ErrNoCapacity = errors.New("no capacity")
	// ErrUnsatisfiable means that no host could hold the request, even when empty, or that it is invalid.
	ErrUnsatisfiable = errors.New("no host could ever hold the request")
	// ErrUnusable means that the Factory can start no node, whatever the request and the hosts:
	// its worker is faulty, a file of it cannot be read, or the Factory has been closed.
	ErrUnusable = errors.New("the factory can start no node")
	// ErrOutcomeUnknown means that a host went silent during a start. At most one node
	// came of it, and Nodes lists that node when the host answers again.
	ErrOutcomeUnknown = errors.New("the outcome of the start is unknown")
	// ErrSuperseded means that another master has adopted this Factory's nodes.
	ErrSuperseded = errors.New("another master has adopted these nodes")
)

// PartialError comes with a result that lacks what some hosts would have said.
type PartialError struct {
	// Hosts are the silent hosts.
	Hosts []string
	// Err holds each one's failure.
	Err error
}

// Error names the silent hosts.
func (e *PartialError) Error() string {
	text := "the list is partial: no answer from " + strings.Join(e.Hosts, ", ")
	if e.Err != nil {
		text += "\n" + e.Err.Error()
	}
	return text
}

// Unwrap returns the hosts' failures.
func (e *PartialError) Unwrap() error { return e.Err }

// silentHosts parts a list's error into the hosts that it lacks, and a failure to list at all.
func silentHosts(err error) ([]string, error) {
	if partial, ok := errors.AsType[*PartialError](err); ok && !errors.Is(err, ErrSuperseded) {
		return partial.Hosts, nil
	}
	return nil, err
}
