package elastic

import (
	"slices"
	"time"
)

// starvation is what keeps a stream of small tasks from passing a large request for ever. A plan
// makes a new one, and changes nothing of the last.
type starvation struct {
	delays map[shape]delay
	// emptying is nil if no busy node is making way. There is one at most, as it leaves room unused.
	emptying *emptying
	// emptiedAt is when the latest emptying ended.
	emptiedAt time.Time
}

// delay is how requests of one shape have waited since any of them was last served.
type delay struct {
	// since is when that was, or when nodes were last emptied for them.
	since time.Time
	count int
	// passed is set once other tasks are seen to use nodes that these wait for.
	passed bool
	// refusal is their latest setback. The roster forgets its own whenever a node ends.
	refusal setback

	// gotPlace is set if the latest emptying gave them a place under MaxNodes.
	gotPlace bool
	// hosts are those on which nodes were emptied for them, once for each time.
	hosts []string
	// doublings lengthens the wait for the next emptying. It grows with each that was given up.
	doublings int
}

// lasted reports whether d is at least limit, doubled that often.
func lasted(d, limit time.Duration, doublings int) bool { return d>>doublings >= limit }

func (d delay) tries(host string) (n int) {
	for _, tried := range d.hosts {
		if tried == host {
			n++
		}
	}
	return n
}

// noteDelays follows the waiting requests. A Demand does not tell tasks apart, so a shape counts as
// served when fewer of it wait, or when a node is started for it.
func (p *planner) noteDelays(waiting []batch) {
	p.starved = p.starvation
	if p.blind || !p.canCordon || p.policy.CordonAfter < 0 {
		return
	}
	var runnable []batch
	for _, requests := range waiting {
		if p.couldRun(requests.Request) {
			runnable = append(runnable, requests)
		}
	}
	p.starved.delays = map[shape]delay{}
	for _, requests := range waiting {
		d, known := p.starvation.delays[requests.shape]
		served := requests.count < d.count && !p.starvation.emptying.isFor(requests.shape)
		if !known || served {
			d = delay{since: p.now}
		}
		d.count = requests.count
		d.passed = d.passed || p.isPassed(requests.Request, runnable)
		if latest, troubled := p.setbacks[requests.shape]; troubled {
			d.refusal = latest
		}
		p.starved.delays[requests.shape] = d
	}
}

// couldRun reports whether a node that is at work is large enough for the request.
func (p *planner) couldRun(req Request) bool {
	return slices.ContainsFunc(p.bins, func(b *bin) bool { return b.atWork() && b.couldHold(req) })
}

// isPassed looks for a sign that other tasks get what the request waits for: they wait for the same
// nodes, or one has just begun. A long backlog of equal requests gives no such sign.
func (p *planner) isPassed(req Request, runnable []batch) bool {
	if !p.couldRun(req) {
		return len(runnable) > 0 || slices.ContainsFunc(p.bins, func(b *bin) bool { return b.begun.CPU > 0 })
	}
	// Some node may be running its like, so only what is too small to be such a task counts.
	smaller := func(task Resources) bool { return req.Exclusive || !req.Fits(task) }
	for _, other := range slices.Backward(runnable) {
		if !other.Exclusive && smaller(expectedOf(other.Request, 0)) {
			return true
		}
	}
	return slices.ContainsFunc(p.bins, func(b *bin) bool { return b.begun.CPU > 0 && b.couldHold(req) && !req.Fits(b.begun) })
}

// growth is what has been taken from a node between two looks at what it has free.
func growth(before, after Resources) Resources {
	return Resources{
		CPU:     before.CPU - after.CPU,
		Memory:  max(before.Memory-after.Memory, 0),
		Scratch: max(before.Scratch-after.Scratch, 0),
		GPUs:    before.GPUs[min(len(after.GPUs), len(before.GPUs)):],
	}
}
