package fleet

import (
	"context"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Wait returns the nodes that it saw end, in the order of the handles. Their hosts must answer
// now, and may then be away for any time.
func (f *Fleet) Wait(ctx context.Context, handles []Handle) ([]Node, error) {
	found := Find(ctx, handles, wire.Now)
	live := Where(found, func(one Found) bool { return one.Err == nil && one.Node.End == nil })
	nodes := make([]Node, len(live))
	for i := range live {
		nodes[i] = live[i].Node
	}
	ends, stop := Await(ctx, nodes, wire.Ended, AnyOutage)
	defer stop()
	for range nodes {
		end := <-ends
		found[live[end.Index].Index] = end
	}

	var ended []Node
	var errs []error
	// A silent host is named once, however many of the nodes are on it.
	var silent Survey
	named := map[*Host]bool{}
	for i, one := range found {
		host := handles[i].Host
		switch {
		case one.Err == nil:
			ended = append(ended, one.Node)
		case remote.IsAnswer(one.Err):
			errs = append(errs, one.Err)
		case !named[host]:
			named[host] = true
			silent = append(silent, View{Host: host, Err: one.Err})
		}
	}
	if cutShort := Join(ctx.Err(), f.Closed()); cutShort != nil && len(ended) < len(handles) {
		return ended, cutShort
	}
	return ended, Join(append(errs, silent.Partial())...)
}
