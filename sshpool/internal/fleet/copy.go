package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// mostNamed is how many files a notice names. Those that were missed are all named.
const mostNamed = 5

// Copy brings a path from a node's host, and says what a user would not expect of that. The
// host must answer now; after that a lost connection is ridden out for a while.
func (f *Fleet) Copy(ctx context.Context, target Target, path, dest string) error {
	if err := target.Host.Connect(ctx); err != nil {
		return err
	}
	u := shipment.NewUnpacker(path, dest, nil)
	err := f.receive(ctx, target.Host, wire.FetchArgs{Ref: target.Ref, Path: path}, u)
	f.tellOfCopy(ctx, path, dest, u)
	return err
}

// receive goes on where it was cut, until the host has sent nothing new for three of its timeouts.
func (f *Fleet) receive(ctx context.Context, host *Host, args wire.FetchArgs, u *shipment.Unpacker) (err error) {
	var stalled time.Time
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		args.After = u.Progress()
		err = host.Fetch(ctx, args, func(piece wire.Piece) error { return u.Take(ctx, piece) })
		if !outOfReach(err) || ctx.Err() != nil {
			break
		}
		if stalled.IsZero() || u.Progress() != args.After {
			stalled = time.Now()
		}
		f.Log.DebugContext(ctx, "a copy was cut", "error", err)
		if time.Since(stalled) > 3*host.Target.Timeout || f.pause(ctx, nil, delay) != nil {
			break
		}
	}
	u.Close()
	if len(u.Missed) > 0 {
		err = Join(err, errors.New("not copied:\n  "+strings.Join(u.Missed, "\n  ")))
	}
	return err
}

// outOfReach tells a connection that failed from a refusal, and from a failure on this machine.
func outOfReach(err error) bool {
	_, onTheWay := errors.AsType[*remote.Error](err)
	return onTheWay && !remote.IsAnswer(err)
}

func (f *Fleet) tellOfCopy(ctx context.Context, path, dest string, u *shipment.Unpacker) {
	// With a slash, or into the current folder, the user has asked for just that.
	if u.Nested && u.Folder && dest != "." && !strings.HasSuffix(dest, "/") {
		f.Log.InfoContext(ctx, fmt.Sprintf("%s is a folder, so %s went to %s; to merge it into %[1]s, write %[4]s/.",
			dest, path, u.Landing, strings.TrimSuffix(path, "/")))
	}
	if len(u.Replaced) > 0 {
		f.Log.InfoContext(ctx, "replaced "+some(u.Replaced))
	}
	for _, conflict := range u.Conflicts {
		f.Log.WarnContext(ctx, fmt.Sprintf("%s changed here during the run, and is kept; the node's is %s", conflict.Kept, conflict.Beside))
	}
	if len(u.Changing) > 0 {
		f.Log.WarnContext(ctx, "written to during the copy, so perhaps not whole: "+some(u.Changing))
	}
	if len(u.Special) > 0 {
		f.Log.WarnContext(ctx, "left out sockets, pipes and devices: "+some(u.Special))
	}
}

func some(names []string) string {
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed], ", "), len(names)-mostNamed)
	}
	return strings.Join(names, ", ")
}
