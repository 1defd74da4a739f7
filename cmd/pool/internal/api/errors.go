package api

import (
	"context"
	"errors"
	"io/fs"

	"github.com/pool/pool/cmd/pool/internal/rpc"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// codeFailed is the code of every error that the library gives. Its kind tells them apart.
const codeFailed = 1

// errorData is the data of such an error.
type errorData struct {
	Kind string `json:"kind"`
	// Problems are those of a config error, and Hosts those that did not answer.
	Problems []string `json:"problems,omitempty"`
	Hosts    []string `json:"hosts,omitempty"`
}

func wireError(err error) *rpc.Error {
	if protocol, ok := errors.AsType[*rpc.Error](err); ok {
		return protocol
	}
	data := errorData{Kind: kindOf(err), Hosts: silentHosts(err)}
	if config, ok := errors.AsType[*sshpool.ConfigError](err); ok {
		data.Problems = config.Problems
	}
	return &rpc.Error{Code: codeFailed, Message: err.Error(), Data: data}
}

// kindOf takes, of an error's several kinds, the one that its caller must act on first.
func kindOf(err error) string {
	switch {
	case errors.Is(err, elastic.ErrOutcomeUnknown):
		return "outcome_unknown"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case errors.As(err, new(*sshpool.ConfigError)):
		return "config"
	case errors.Is(err, elastic.ErrSuperseded):
		return "superseded"
	case errors.Is(err, elastic.ErrUnsatisfiable):
		return "unsatisfiable"
	case errors.Is(err, elastic.ErrNoCapacity):
		return "no_capacity"
	case errors.Is(err, elastic.ErrUnusable):
		return "unusable"
	case errors.Is(err, elastic.ErrMaxStarts):
		return "max_starts"
	case errors.Is(err, sshpool.ErrNoNode):
		return "no_node"
	case errors.Is(err, sshpool.ErrNoJob):
		return "no_job"
	case errors.As(err, new(*elastic.PartialError)):
		return "partial"
	case errors.Is(err, fs.ErrNotExist):
		return "no_file"
	}
	return "failed"
}

func silentHosts(err error) []string {
	if partial, ok := errors.AsType[*elastic.PartialError](err); ok {
		return partial.Hosts
	}
	return nil
}

// unlessPartial is for a list that names its silent hosts itself.
func unlessPartial(err error) error {
	if silentHosts(err) != nil {
		return nil
	}
	return err
}
