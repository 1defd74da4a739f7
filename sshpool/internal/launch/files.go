package launch

import (
	"context"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// sendFiles sends the host what its cache lacks.
func (a *attempt) sendFiles(ctx context.Context, p *part) error {
	blobs := a.inputs.files.Blobs(p.shot.Platform)
	if len(blobs) == 0 {
		return nil
	}
	lacking, err := missing(ctx, p.host, blobs)
	if err != nil || len(lacking) == 0 {
		return err
	}
	turn := a.sending[p.host]
	select {
	case turn <- struct{}{}:
	default:
		// Another start is sending, and it may be these very files.
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		lacking, err = missing(ctx, p.host, blobs)
	}
	defer func() { <-turn }()
	if err != nil || len(lacking) == 0 {
		return err
	}
	return a.put(ctx, p.host, lacking)
}

// missing believes the host only about the blobs that it was asked about.
func missing(ctx context.Context, host *fleet.Host, blobs []wire.Blob) ([]wire.Blob, error) {
	reply, err := remote.Call(ctx, host.Host, wire.Missing, blobs, 0)
	lacks := map[wire.Blob]bool{}
	for _, blob := range reply {
		lacks[blob] = true
	}
	return fleet.Where(blobs, func(b wire.Blob) bool { return lacks[b] }), err
}

func (a *attempt) put(ctx context.Context, host *fleet.Host, blobs []wire.Blob) error {
	var total int64
	for _, blob := range blobs {
		total += blob.Size
	}
	a.Fleet.Log.DebugContext(ctx, "sending files", "host", host.Name(), "files", len(blobs), "bytes", total)
	return host.Put(ctx, blobs, a.inputs.files.Content(blobs, func(sent int64) {
		if a.progress != nil {
			a.progress(host.Name(), elastic.Bytes(sent), elastic.Bytes(total))
		}
	}))
}
