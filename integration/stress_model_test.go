//go:build linux

package integration

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// The model of a host is the set of nodes that hold a share of it. A grant must fit, a node is
// released only after something that may end it was called, and a listing shows exactly the set.
type (
	grant   sighting
	release elastic.NodeID
	listing []elastic.NodeID
	holders map[elastic.NodeID][]string
)

func hostModel() porcupine.Model {
	return porcupine.Model{
		Init:  func() any { return holders{} },
		Equal: reflect.DeepEqual,
		Step: func(state, input, _ any) (bool, any) {
			held := maps.Clone(state.(holders))
			switch in := input.(type) {
			case grant:
				inUse := slices.Concat(slices.Collect(maps.Values(held))...)
				held[in.ID] = in.GPUs
				return len(held) <= stressCPUs && !slices.ContainsFunc(in.GPUs, func(id string) bool { return slices.Contains(inUse, id) }), held
			case release:
				_, had := held[elastic.NodeID(in)]
				delete(held, elastic.NodeID(in))
				return had, held
			}
			return slices.Equal(slices.Sorted(maps.Keys(held)), slices.Sorted(slices.Values(input.(listing)))), held
		},
	}
}

// life bounds when a node was granted, and when it was released.
type life struct {
	sighting
	seenBy, mayEndFrom, goneBy int64
}

func lives(history []operation, byName map[string]operation) map[elastic.NodeID]*life {
	all := map[elastic.NodeID]*life{}
	for _, op := range history {
		for _, node := range op.Nodes {
			if all[node.ID] == nil {
				all[node.ID] = &life{node, math.MaxInt64, math.MaxInt64, math.MaxInt64}
			}
			all[node.ID].seenBy = min(all[node.ID].seenBy, op.Return)
		}
	}
	for id, l := range all {
		shows := func(op operation) bool {
			return slices.ContainsFunc(op.Nodes, func(n sighting) bool { return n.ID == id })
		}
		maker := byName[l.Maker]
		if maker.Outcome != "ok" || !shows(maker) {
			// Its start may take it back.
			l.mayEndFrom = maker.Call
		}
		for _, op := range history {
			scales := op.Kind == "scale" && maker.Kind == "scale" && op.Name != maker.Name && (op.Return == 0 || op.Return > maker.Call)
			if op.Target == id || scales {
				l.mayEndFrom = min(l.mayEndFrom, max(op.Call, maker.Call))
			}
			if op.Outcome == "ok" && (op.Target == id || (op.Call > l.seenBy && slices.Contains(op.Answered, l.Host) && !shows(op))) {
				l.goneBy = min(l.goneBy, op.Return)
			}
		}
	}
	return all
}

func checkHistory(history []operation) error {
	byName, perHost := map[string]operation{}, map[string][]porcupine.Operation{}
	for _, op := range history {
		byName[op.Name] = op
		for _, host := range op.Answered {
			shown := listing{}
			for _, node := range op.Nodes {
				if node.Host == host {
					shown = append(shown, node.ID)
				}
			}
			perHost[host] = append(perHost[host], porcupine.Operation{Input: shown, Call: op.Call, Return: op.Return})
		}
	}
	for id, l := range lives(history, byName) {
		if l.goneBy < l.mayEndFrom {
			return fmt.Errorf("%s was forgotten: nothing had been done to end it", id)
		}
		perHost[l.Host] = append(perHost[l.Host], porcupine.Operation{Input: grant(l.sighting), Call: byName[l.Maker].Call, Return: l.seenBy})
		if l.mayEndFrom < math.MaxInt64 {
			perHost[l.Host] = append(perHost[l.Host], porcupine.Operation{Input: release(id), Call: l.mayEndFrom, Return: l.goneBy})
		}
	}
	for host, ops := range perHost {
		if result := porcupine.CheckOperationsTimeout(hostModel(), ops, 5*time.Minute); result != porcupine.Ok {
			return fmt.Errorf("the history of %s is not linearizable: %s", host, result)
		}
	}
	return nil
}

func TestTheHistoryCheckCanFail(t *testing.T) {
	start := func(at int64, id elastic.NodeID) operation {
		return operation{Name: string(id), Kind: "start", Outcome: "ok", Call: at, Return: at + 1, Nodes: []sighting{{id, "a", string(id), []string{"0"}}}}
	}
	stop := operation{Kind: "stop", Outcome: "ok", Target: "a:1", Call: 20, Return: 21}
	empty := operation{Kind: "list", Outcome: "ok", Answered: []string{"a"}, Call: 15, Return: 16}
	require.NoError(t, checkHistory([]operation{start(10, "a:1"), stop, start(30, "a:2")}))
	require.ErrorContains(t, checkHistory([]operation{start(10, "a:1"), start(12, "a:2"), stop}), "not linearizable")
	require.ErrorContains(t, checkHistory([]operation{start(10, "a:1"), empty, stop}), "forgotten")
}
