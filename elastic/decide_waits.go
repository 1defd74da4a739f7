package elastic

// placed counts the requests of one shape that have room on a node.
type placed struct {
	// joined is on nodes that could take work now, and arriving on the others.
	joined, arriving int
}

// put packs up to n of the requests into the bin, and returns how many are left.
func (p *planner) put(b *bin, requests batch, n int) int {
	left := b.take(requests.Request, n)
	tally := p.placed[requests.shape]
	if b.joined {
		tally.joined += n - left
	} else {
		tally.arriving += n - left
	}
	p.placed[requests.shape] = tally
	return left
}

// explain says of every waiting request why it waits. It runs once all else is decided.
func (p *planner) explain(waiting []batch) {
	for _, requests := range waiting {
		add := func(count int, reason WaitReason, err error) {
			if count > 0 {
				p.waits = append(p.waits, Wait{Request: requests.Request, Count: count, Reason: reason, Err: err})
			}
		}
		if err := requests.rejection(); err != nil {
			add(requests.count, WaitUnsatisfiable, err)
			continue
		}
		var latest error
		if setback := p.setbacks[requests.shape]; setback.probing {
			latest = setback.err
		}
		tally := p.placed[requests.shape]
		add(tally.joined, WaitQueue, nil)
		add(tally.arriving, WaitStarting, latest)
		add(requests.count-tally.joined-tally.arriving, p.whyUnplaced(requests), latest)
	}
}

func (p *planner) whyUnplaced(requests batch) WaitReason {
	if p.starved.emptying.isFor(requests.shape) {
		return WaitMakingWay
	}
	for _, c := range p.ongoing {
		if c.owner == requests.shape && !c.failed[c.owner] && p.creating[c.owner] == 0 {
			return WaitMakingWay
		}
	}
	if obstacle := p.obstacle(p.sized(order{reason: requests.Request})); obstacle != "" {
		return obstacle
	}
	// Only a refusal that has just come keeps a request from a start that nothing forbids.
	return WaitNoCapacity
}
