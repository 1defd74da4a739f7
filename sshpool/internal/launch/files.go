package launch

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Content opens the bytes of some blobs, one after another. It tells progress how many it has given.
type Content func(blobs []wire.Blob, progress func(sent int64)) io.ReadCloser

// KeepHashesIn shares the hashes of files with other processes. It comes before the first start.
func (l *Launcher) KeepHashesIn(cache shipment.HashCache) { l.hasher.Cache = cache }

// warnOfFiles does not repeat what it said at the worker's last start, as a Scaler makes thousands.
func (l *Launcher) warnOfFiles(ctx context.Context, w deploy.Worker, warnings []string) {
	if len(w.Files) == 0 {
		return
	}
	if len(warnings) == 0 {
		l.warned.Delete(w.Name)
		return
	}
	last, _ := l.warned.Swap(w.Name, warnings)
	said, _ := last.([]string)
	for _, warning := range warnings {
		if !slices.Contains(said, warning) {
			l.Fleet.Log.WarnContext(ctx, warning)
		}
	}
}

func (a *attempt) sendFiles(ctx context.Context, p *part) error {
	files := a.inputs.Files
	all := wire.PutArgs{Blobs: files.Blobs(p.shot.Platform)}
	if !a.demand.Queue {
		all.ForNode, all.Token, all.Files = true, p.claims[0].Token, files.Files(p.shot.Platform)
	}
	return a.sendLacking(ctx, p.host, all, files.Content)
}

// Send gives a host the blobs that its cache lacks.
func (l *Launcher) Send(ctx context.Context, host *fleet.Host, blobs []wire.Blob, content Content) error {
	return l.sendLacking(ctx, host, wire.PutArgs{Blobs: blobs}, content)
}

func (l *Launcher) sendLacking(ctx context.Context, host *fleet.Host, all wire.PutArgs, content Content) error {
	if len(all.Blobs) == 0 {
		return nil
	}
	lacking, err := missing(ctx, host, all.Blobs)
	if err != nil || len(lacking) == 0 {
		return err
	}
	turn := host.Sending
	select {
	case turn <- struct{}{}:
	default:
		// Another start is sending, and it may be these very files.
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		lacking, err = missing(ctx, host, all.Blobs)
	}
	defer func() { <-turn }()
	if err != nil || len(lacking) == 0 {
		return err
	}
	args := all
	args.Blobs = lacking
	if len(lacking) == 1 {
		// There would be next to no time in which to fill the folder.
		args.Token, args.Files = "", nil
	}
	return l.put(ctx, host, args, content)
}

// What a busy spinning disk manages when a host verifies its cache after a boot: the bytes in a second, and the time for each blob.
const (
	slowestHashing = 10 << 20
	slowestOpening = 10 * time.Millisecond
)

// missing believes the host only about the blobs that it was asked about.
func missing(ctx context.Context, host *fleet.Host, blobs []wire.Blob) ([]wire.Blob, error) {
	takes := time.Duration(wire.PutArgs{Blobs: blobs}.Size()/slowestHashing)*time.Second + time.Duration(len(blobs))*slowestOpening
	reply, err := remote.Call(ctx, host.Host, wire.Missing, blobs, takes)
	lacks := map[wire.Blob]bool{}
	for _, blob := range reply {
		lacks[blob] = true
	}
	return fleet.Where(blobs, func(b wire.Blob) bool { return lacks[b] }), err
}

func (l *Launcher) put(ctx context.Context, host *fleet.Host, args wire.PutArgs, content Content) error {
	total := args.Size()
	l.Fleet.Log.DebugContext(ctx, "sending files", "host", host.Name(), "blobs", len(args.Blobs), "bytes", total)
	source := content(args.Blobs, func(sent int64) {
		if l.progress != nil {
			l.progress(host.Name(), elastic.Bytes(sent), elastic.Bytes(total))
		}
	})
	err := host.Put(ctx, args, source)
	if !wire.HasCode(err, wire.Mismatch) {
		return err
	}
	l.hasher.Forget()
	if files, ok := source.(ownFiles); ok {
		if changed := files.Changed(); changed != nil {
			return &remote.SourceError{Err: changed}
		}
	}
	return err
}

// ownFiles is a Content from the master's disk, not from another host.
type ownFiles interface{ Changed() error }
