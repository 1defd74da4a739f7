package elastic

import (
	"context"
	"errors"
	"sync"
)

// ShutdownAll ends all of a Factory's nodes, busy or not: it is for a master whose work is done,
// after [Scaler.Run] has returned. If hosts were silent, the error holds a [*PartialError].
func ShutdownAll(ctx context.Context, f Factory) error {
	nodes, err := f.Nodes(ctx)
	errs := make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, node := range nodes {
		calls.Go(func() { errs[i] = f.Shutdown(ctx, node.ID) })
	}
	calls.Wait()
	return errors.Join(err, errors.Join(errs...))
}
