package sshpool

import (
	"context"
	"errors"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/transport"
)

// ErrClosed is the error of a call on a [Pool] or a [Factory] that has been closed.
// A Factory's is also an [elastic.ErrUnusable].
var ErrClosed = transport.ErrClosed

// Close ends the connections and every goroutine, those of its factories too. Nodes run on until
// their lease ends. It can be called again.
func (p *Pool) Close() error {
	p.fleet.Close()
	return p.dialer.Close()
}

// Close ends the factory's renewals, tunnels and goroutines, and cancels the calls under way. Its nodes
// run on until their lease ends or another factory adopts them; to stop them, call [elastic.ShutdownAll]
// first. It can be called again, and leaves the Pool open.
//
// A factory with no live node costs nothing even if it is not closed, unless [Factory.Adopt] has
// left it waiting for a silent host.
func (f *Factory) Close() error {
	f.holder.Tasks.Close()
	return nil
}

// factoryClosedError is an ErrClosed that does not blame the Pool.
type factoryClosedError struct{}

func (factoryClosedError) Error() string { return "the factory is closed" }

func (factoryClosedError) Unwrap() error { return ErrClosed }

func (f *Factory) closed() error {
	if err := f.pool.fleet.Closed(); err != nil {
		return alsoError{err, elastic.ErrUnusable}
	}
	if f.holder.Tasks.Err() != nil {
		return alsoError{factoryClosedError{}, elastic.ErrUnusable}
	}
	return nil
}

// whileOpen makes a call that Close cancels. It does not pass a closed Pool off as silent hosts,
// which a Scaler would wait for.
func (f *Factory) whileOpen(ctx context.Context, call func(context.Context) error) error {
	if err := f.closed(); err != nil {
		return err
	}
	ctx, cancel := f.holder.Tasks.UntilClosed(ctx)
	defer cancel()
	err := call(ctx)
	closed := f.closed()
	switch {
	case err == nil || closed == nil:
		return err
	case errors.Is(err, elastic.ErrOutcomeUnknown):
		return errors.Join(closed, err)
	}
	return closed
}
