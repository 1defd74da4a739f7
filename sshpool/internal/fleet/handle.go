package fleet

import (
	"context"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// Handle names a node to act on.
type Handle struct {
	Host *Host
	Ref  wire.Ref
}

// Handles names the nodes.
func Handles(nodes []Node) []Handle {
	handles := make([]Handle, len(nodes))
	for i := range nodes {
		handles[i] = nodes[i].Handle()
	}
	return handles
}

// HostShare is those of some handles that are on one host.
type HostShare struct {
	Host *Host
	Refs []wire.Ref
	// Indexes says where each ref stood among the handles.
	Indexes []int
}

// ByHost groups handles, and keeps both the hosts and each one's handles in order.
func ByHost(handles []Handle) (shares []*HostShare) {
	shareOf := map[*Host]*HostShare{}
	for i, handle := range handles {
		share := shareOf[handle.Host]
		if share == nil {
			share = &HostShare{Host: handle.Host}
			shareOf[handle.Host] = share
			shares = append(shares, share)
		}
		share.Refs = append(share.Refs, handle.Ref)
		share.Indexes = append(share.Indexes, i)
	}
	return shares
}

// Found is what became of one of several nodes that were asked after.
type Found struct {
	// Index is the node's place among them.
	Index int
	Node  Node
	Err   error
}

// Find returns each node as it is once all have reached a point in their lives, or after
// wire.Poll. It makes one call to each host.
func Find(ctx context.Context, handles []Handle, until wire.Until) []Found {
	return findThrough(ctx, handles, until, 0)
}

// findThrough is Find through an outage of up to the given length.
func findThrough(ctx context.Context, handles []Handle, until wire.Until, outage time.Duration) []Found {
	found := make([]Found, len(handles))
	Each(ByHost(handles), func(_ int, share *HostShare) error {
		host, args := share.Host, wire.AwaitArgs{Refs: share.Refs, Until: until}
		takes := remote.TimeFor(len(args.Refs))
		if until != wire.Now {
			takes += wire.Poll
		}
		results, err := remote.Persist(ctx, host.Host, wire.Await, args, takes, outage)
		if err == nil && len(results) != len(args.Refs) {
			err = host.errorOf(errNonsense)
		}
		for i, index := range share.Indexes {
			found[index] = Found{Index: index, Node: Node{Host: host}, Err: err}
			switch {
			case err != nil:
			case results[i].Failure != nil:
				found[index].Err = host.errorOf(results[i].Failure)
			default:
				found[index].Node.Node = results[i].Node
			}
		}
		return nil
	})
	return found
}

// Find returns the node as it is now.
func (h Handle) Find(ctx context.Context) (Node, error) {
	found := Find(ctx, []Handle{h}, wire.Now)[0]
	return found.Node, found.Err
}
