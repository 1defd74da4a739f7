package attach

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/shipment"
)

// Copy brings a path from a node's host, and says what a user would not expect of that. The
// host must answer now; after that a lost connection is ridden out for a while.
func Copy(ctx context.Context, f *fleet.Fleet, node fleet.Handle, path, dest string) error {
	if err := node.Host.Connect(ctx); err != nil {
		return err
	}
	u := shipment.NewUnpacker(path, dest, nil)
	err := receive(ctx, f, node.Host, wire.FetchArgs{Ref: node.Ref, Path: path}, u)
	tellOfCopy(ctx, f.Log, path, dest, u)
	return err
}

// receive goes on where it was cut, until the host has sent nothing new for three of its timeouts.
func receive(ctx context.Context, f *fleet.Fleet, host *fleet.Host, args wire.FetchArgs, u *shipment.Unpacker) (err error) {
	var stalled time.Time
	retries := remote.Retries()
	for {
		args.After = u.Progress()
		err = host.Fetch(ctx, args, func(piece wire.Piece) error { return u.Take(ctx, piece) })
		if !outOfReach(err) || ctx.Err() != nil {
			break
		}
		if stalled.IsZero() || u.Progress() != args.After {
			stalled = time.Now()
		}
		f.Log.DebugContext(ctx, "a copy was cut", "error", err)
		if time.Since(stalled) > 3*host.Destination().Timeout || f.Tasks.Pause(ctx, retries.Next()) != nil {
			break
		}
	}
	u.Close()
	if len(u.Missed) > 0 {
		err = fleet.Join(err, errors.New("not copied:\n  "+strings.Join(u.Missed, "\n  ")))
	}
	return err
}

// outOfReach tells a connection that failed from a refusal, and from a failure on this machine.
func outOfReach(err error) bool {
	_, onTheWay := errors.AsType[*remote.Error](err)
	return onTheWay && !remote.IsAnswer(err)
}

func tellOfCopy(ctx context.Context, log *slog.Logger, path, dest string, u *shipment.Unpacker) {
	// With a slash, or into the current folder, the user has asked for just that.
	if u.Nested && u.Folder && dest != "." && !strings.HasSuffix(dest, "/") {
		log.InfoContext(ctx, fmt.Sprintf("%s is a folder, so %s went to %s; to merge it into %[1]s, write %[4]s/.",
			dest, path, u.Landing, strings.TrimSuffix(path, "/")))
	}
	if len(u.Replaced) > 0 {
		log.InfoContext(ctx, "replaced "+fleet.Abridge(u.Replaced))
	}
	for _, conflict := range u.Conflicts {
		log.WarnContext(ctx, fmt.Sprintf("%s changed here during the run, and is kept; the node's is %s", conflict.Kept, conflict.Beside))
	}
	if len(u.Changing) > 0 {
		log.WarnContext(ctx, "written to during the copy, so perhaps not whole: "+fleet.Abridge(u.Changing))
	}
	if len(u.Special) > 0 {
		log.WarnContext(ctx, "left out sockets, pipes and devices: "+fleet.Abridge(u.Special))
	}
}
