package launch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/shell"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
)

// mostRuns is the number of attempts in which a worker may run or fail before its start fails.
const mostRuns = 3

// retryError ends an attempt after which the start may be planned again.
type retryError struct{ why string }

func (e *retryError) Error() string { return e.why }

func isRetry(err error) bool {
	_, ok := errors.AsType[*retryError](err)
	return ok
}

// allowRetry decides, once the attempt has been undone, whether the start is planned again. A worker
// that has run is never run again silently: a queued start fails, and any other warns.
func (a *attempt) allowRetry(ctx context.Context, cause *retryError) error {
	h := &a.history
	if ran := a.whatRan(ctx); len(ran) > 0 {
		h.undoneRuns = append(h.undoneRuns, fmt.Errorf("%s; the start was undone, but %s had begun to run", cause.why, fleet.Abridge(ran)))
	}
	switch {
	case len(h.workerFailures) >= mostRuns:
		return fleet.Join(h.workerFailures...)
	case len(h.undoneRuns) >= mostRuns:
		return fleet.Join(slices.Concat(h.workerFailures, h.undoneRuns)...)
	case len(h.undoneRuns) > 0 && !a.Shape.repeatable():
		return fmt.Errorf("%w, so it is not tried again; see: pool ps --all --worker %s", h.undoneRuns[0], shell.Word(a.Worker.Name))
	}
	return nil
}

// addWhatRan completes the error of a queued start that was cancelled or cannot go on, as its caller may
// well start it again.
func (a *attempt) addWhatRan(ctx context.Context, err error) error {
	if err == nil || a.Shape.repeatable() || errors.Is(err, elastic.ErrOutcomeUnknown) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	ran := a.whatRan(ctx)
	if len(ran) == 0 {
		return err
	}
	return fleet.Join(err, fmt.Errorf("the start was undone, but %s had begun to run; see: pool ps --all --worker %s", fleet.Abridge(ran), shell.Word(a.Worker.Name)))
}

// whatRan names the attempt's nodes whose workers have run, or may have. It asks the hosts, as a
// commit that fails or is refused may have launched some of its nodes all the same.
func (a *attempt) whatRan(ctx context.Context) (names []string) {
	var handles []fleet.Handle
	var claims []record.Claim
	committed := map[string]fleet.Node{}
	for _, p := range a.parts {
		if p.mayHold != workers {
			continue
		}
		for _, claim := range p.claims {
			handles = append(handles, fleet.Handle{Host: p.host, Ref: wire.Ref{Token: claim.Token}})
			claims = append(claims, claim)
		}
		for _, node := range fleet.Where(p.host.Nodes(p.nodes), func(n fleet.Node) bool { return n.Committed() }) {
			committed[node.Token] = node
		}
	}
	for i, found := range fleet.Find(ctx, handles, wire.Now) {
		name := string(found.Node.ID())
		seen, wasSeen := committed[claims[i].Token]
		switch {
		case found.Err != nil && wasSeen:
			// Its record has been cleaned away, or its host is silent.
			name = string(seen.ID())
		case wire.HasCode(found.Err, wire.NoNode):
			continue
		case found.Err != nil:
			name = "perhaps a node on " + handles[i].Host.Name()
		case !mayHaveRun(found.Node.Node):
			continue
		}
		if claims[i].Size > 1 {
			name += fmt.Sprintf(" (rank %d)", claims[i].Rank)
		}
		names = append(names, name)
	}
	return names
}

// mayHaveRun is false only if the node's own supervisor ended it before it had a worker.
func mayHaveRun(node record.Node) bool {
	return node.Status.Worker.PID != 0 || node.Status.WasReady || node.End == nil || node.End.Cause != record.CauseStart
}

// warnOfRepeat is called before each commit.
func (h *history) warnOfRepeat(ctx context.Context, log *slog.Logger) {
	for _, undone := range h.undoneRuns[h.warned:] {
		log.WarnContext(ctx, undone.Error()+"; running it again")
	}
	h.warned = len(h.undoneRuns)
}

// explain completes the error of a start for which no further plan was found. If the worker has
// failed, that matters more than a lack of other hosts to try it on.
func (h *history) explain(err error) error {
	_, noHost := errors.AsType[*noHostError](err)
	outOfHosts := noHost || errors.Is(err, elastic.ErrNoCapacity) || errors.Is(err, elastic.ErrUnsatisfiable)
	if outOfHosts && len(h.workerFailures) > 0 {
		return fleet.Join(h.workerFailures...)
	}
	return fleet.Join(append(h.undoneRuns[h.warned:], err)...)
}
