package fleet

import (
	"context"
	"slices"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// stage sends the host what its cache lacks.
func (a *attempt) stage(ctx context.Context, p *part) error {
	blobs := a.cargo.files.Blobs(p.shot.Platform)
	if len(blobs) == 0 {
		return nil
	}
	missing, err := a.missing(ctx, p, blobs)
	if err != nil || len(missing) == 0 {
		return err
	}
	select {
	case p.host.staging <- struct{}{}:
	default:
		// Another start is sending, and it may be these very files.
		select {
		case p.host.staging <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		missing, err = a.missing(ctx, p, blobs)
	}
	defer func() { <-p.host.staging }()
	if err != nil || len(missing) == 0 {
		return err
	}
	return a.put(ctx, p, missing)
}

// missing believes the host only about the blobs that it was asked about.
func (a *attempt) missing(ctx context.Context, p *part, blobs []wire.Blob) ([]wire.Blob, error) {
	reply, err := remote.Call(ctx, p.host.Host, wire.Missing, blobs, 0)
	lacks := map[wire.Blob]bool{}
	for _, blob := range reply {
		lacks[blob] = true
	}
	return slices.DeleteFunc(slices.Clone(blobs), func(b wire.Blob) bool { return !lacks[b] }), err
}

func (a *attempt) put(ctx context.Context, p *part, blobs []wire.Blob) error {
	var total int64
	for _, blob := range blobs {
		total += blob.Size
	}
	a.fleet.Log.DebugContext(ctx, "sending files", "host", p.host.Name(), "files", len(blobs), "bytes", total)
	return p.host.Put(ctx, blobs, a.cargo.files.Content(blobs, func(sent int64) {
		if a.fleet.progress != nil {
			a.fleet.progress(p.host.Name(), elastic.Bytes(sent), elastic.Bytes(total))
		}
	}))
}
