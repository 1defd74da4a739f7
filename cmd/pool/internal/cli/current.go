package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// work is some nodes and sweeps.
type work struct {
	nodes  []elastic.Node
	sweeps []sshpool.Sweep
}

// going is false of a sweep whose jobs have ended or are unknown. It may have been over for weeks.
func going(sweep sshpool.Sweep) bool {
	return sweep.Counts[sshpool.JobWaiting]+sweep.Counts[sshpool.JobRunning] > 0
}

// currentWork takes nodes as [sshpool.Pool.CurrentWork] has parted them, and sweeps, oldest first, and parts all by
// the same rule. The current work is what is still going, or else the latest, and all that ended after that began.
func currentWork(nodes, earlierNodes []elastic.Node, sweeps []sshpool.Sweep, since time.Time) (current, earlier work) {
	if len(sweeps) == 0 {
		return work{nodes: nodes}, work{nodes: earlierNodes}
	}
	began := since
	goesBackTo := func(moment time.Time) {
		if began.IsZero() || moment.Before(began) {
			began = moment
		}
	}
	for _, sweep := range sweeps {
		if going(sweep) {
			goesBackTo(sweep.Submitted)
		}
	}
	for _, node := range earlierNodes {
		if !began.IsZero() && node.Ended != nil && node.Ended.After(began) {
			current.nodes = append(current.nodes, node)
		} else {
			earlier.nodes = append(earlier.nodes, node)
		}
	}

	// With no sweep going, a node that is live, or ended after the latest submit, is later than that.
	mark := cmp.Or(began, sweeps[len(sweeps)-1].Submitted)
	if slices.ContainsFunc(nodes, func(n elastic.Node) bool { return n.Ended == nil || n.Ended.After(mark) }) {
		current.nodes = append(current.nodes, nodes...)
		for _, node := range nodes {
			goesBackTo(node.Started)
		}
	} else {
		earlier.nodes = append(earlier.nodes, nodes...)
		goesBackTo(mark)
	}

	for _, sweep := range sweeps {
		if !sweep.Submitted.Before(began) || (sweep.Ended != nil && sweep.Ended.After(began)) {
			current.sweeps = append(current.sweeps, sweep)
		} else {
			earlier.sweeps = append(earlier.sweeps, sweep)
		}
	}
	return current, earlier
}
