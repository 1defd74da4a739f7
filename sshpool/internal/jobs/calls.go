package jobs

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/launch"
	"github.com/pool/pool/sshpool/internal/remote"
)

// edit changes a holding, and notes the result. An offer that is due goes with it, so that no job which it adds
// starts by the old one.
func (w *Watch) edit(ctx context.Context, h *Holding, args wire.EditArgs) (record.Holding, error) {
	args.Sweep, args.Holding = h.Sweep.ID, h.ID
	args.Offer = w.offerFor(h)
	edited, err := remote.Call(ctx, h.Host.Host.Host, wire.Edit, args, spoolTime)
	if err != nil {
		return edited, err
	}
	if args.Offer != nil {
		w.noteOffered(h.Host, *args.Offer, edited)
	}
	w.noteHolding(h.Host.Host, edited)
	return edited, nil
}

// fromAny asks the sweep's hosts in turn, until one answers.
func fromAny[T any](s *Sweep, ask func(*remote.Host) (T, error)) (value T, err error) {
	for _, holding := range s.Holdings {
		if value, err = ask(holding.Host.Host.Host); err == nil {
			break
		}
	}
	return value, err
}

// knownOrder returns nil for an order that has not been read.
func (w *Watch) knownOrder(id string) *known {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.orders[id]
}

func (w *Watch) order(ctx context.Context, s *Sweep) (*known, error) {
	if order := w.knownOrder(s.ID); order != nil {
		return order, nil
	}
	return fromAny(s, func(host *remote.Host) (*known, error) {
		stored, err := remote.Call(ctx, host, wire.ReadOrder, s.ID, spoolTime)
		if err != nil {
			return nil, err
		}
		order, err := decodeOrder(stored, &s.Sweep)
		if err != nil {
			return nil, &remote.Error{Host: host.Name(), Err: err}
		}
		read := &known{Order: order, stored: stored, demand: order.demand(w.launcher)}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.orders[s.ID] = read
		return read, nil
	})
}

func (w *Watch) list(ctx context.Context, s *Sweep) (wire.List, error) {
	w.mu.Lock()
	list, read := w.lists[s.ID]
	w.mu.Unlock()
	if read {
		return list, nil
	}
	return fromAny(s, func(host *remote.Host) (wire.List, error) {
		list, err := remote.Call(ctx, host, wire.ReadList, s.ID, spoolTime)
		if err == nil && len(list.Indexes) != s.Size {
			err = &remote.Error{Host: host.Name(), Err: errNonsense}
		}
		if err == nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.lists[s.ID] = list
		}
		return list, err
	})
}

var errNonsense = errors.New("its reply makes no sense")

// secretsOn reads them from a host that has an unfinished job.
func secretsOn(ctx context.Context, h *Holding) (map[string][]byte, error) {
	if !h.Sweep.Secrets {
		return nil, nil //nolint:nilnil // It is no failure.
	}
	return remote.Call(ctx, h.Host.Host.Host, wire.ReadSecrets, h.Sweep.ID, 0)
}

// readCards has a host read its GPUs, which it does not do by itself.
func (w *Watch) readCards(ctx context.Context, host *fleet.Host, patience time.Duration) {
	// A host that fails here fails its next report too.
	_, _ = host.Look(ctx, wire.LookArgs{GPUWait: patience})
	defer w.changed.Notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.catchUp()
	if seen := w.hosts[host]; seen != nil {
		seen.cardsRead = true
	}
}

// installArgs gives a host a sweep, and none of its jobs.
func installArgs(sweep record.Sweep, order *known, list wire.List, host *Host) wire.InstallArgs {
	offer := offerOf(host.Entry())
	offer.Generation = 1
	return wire.InstallArgs{
		Sweep:    sweep,
		Order:    order.stored,
		List:     list,
		Template: order.template(host, order.demand),
		Blobs:    order.Files.AllBlobs(),
		Offer:    offer,
	}
}

// installTime allows a slow disk to copy and sync the files.
func installTime(blobs []wire.Blob) time.Duration {
	const bytesPerSecond, perFile = 5 << 20, 50 * time.Millisecond
	takes := spoolTime
	for _, blob := range blobs {
		takes += perFile + time.Duration(blob.Size/bytesPerSecond)*time.Second
	}
	return takes
}

// contentOn gives a sweep's files from a host that has them.
func contentOn(ctx context.Context, h *Holding) launch.Content {
	return func(blobs []wire.Blob, progress func(int64)) io.ReadCloser {
		r := &relay{progress: progress}
		r.open = sync.OnceValues(func() (io.ReadCloser, error) {
			return h.Host.ReadBlobs(ctx, wire.ReadBlobsArgs{Sweep: h.Sweep.ID, Blobs: blobs})
		})
		return r
	}
}

// relay is one host's blobs on their way to another.
type relay struct {
	open     func() (io.ReadCloser, error)
	source   io.Closer
	progress func(int64)
	sent     int64
}

func (r *relay) Read(p []byte) (int, error) {
	source, err := r.open()
	if err != nil {
		return 0, err
	}
	n, err := source.Read(p)
	r.source, r.sent = source, r.sent+int64(n)
	r.progress(r.sent)
	return n, err
}

func (r *relay) Close() error {
	if r.source == nil {
		return nil
	}
	return r.source.Close()
}
