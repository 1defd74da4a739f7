package sshpool

import (
	"cmp"
	"log/slog"

	"github.com/pool/pool/sshpool/internal/lease"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

// NewThrough is New for hosts that are reached by other means than SSH.
func NewThrough(cfg Config, opener remote.Opener) *Pool {
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return newPool(cfg, log, transport.NewDialer(transport.Options{Logger: log}), opener)
}

// Holder is what a Factory's goroutines keep alive.
func (f *Factory) Holder() *lease.Holder { return f.holder }
