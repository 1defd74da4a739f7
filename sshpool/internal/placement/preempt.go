package placement

import (
	"cmp"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// makeRoom finds the host where the fewest preemptible nodes make room for one more node,
// notes them as its victims, and returns it. It returns -1 if there is none.
func (p *planner) makeRoom() int {
	best, fewest := -1, []wire.Node(nil)
	for i := range p.hosts {
		if !p.open(i) {
			continue
		}
		if victims := p.victimsOn(i); victims != nil && (best < 0 || running(victims) < running(fewest)) {
			best, fewest = i, victims
		}
	}
	if best >= 0 {
		room := p.roomWithout(best, fewest)
		share := p.share(best)
		share.Victims, share.room = append(share.Victims, fewest...), room
	}
	return best
}

// running counts those whose end would be a loss: a node that is stopping goes anyway.
func running(nodes []wire.Node) (n int) {
	for i := range nodes {
		if nodes[i].Status.State != wire.StateStopping {
			n++
		}
	}
	return n
}

func (p *planner) planned(host int) Share {
	if at := p.shareOf[host]; at > 0 {
		return p.shares[at-1]
	}
	return Share{}
}

func among(nodes []wire.Node) func(wire.Node) bool {
	return func(n wire.Node) bool {
		return slices.ContainsFunc(nodes, func(other wire.Node) bool { return other.Token == n.Token })
	}
}

func (p *planner) roomWithout(host int, victims []wire.Node) *wire.Room {
	shot, share := p.hosts[host].Snapshot, p.planned(host)
	room := wire.Available(shot.Capacity, slices.DeleteFunc(slices.Clone(shot.Claims), among(slices.Concat(victims, share.Victims))))
	for _, grant := range share.grants {
		room.Take(grant, p.tenant(host))
	}
	return &room
}

// victimsOn returns a set from which no node could be spared, or nil if all would not do.
func (p *planner) victimsOn(host int) []wire.Node {
	chosen := among(p.planned(host).Victims)
	victims := slices.DeleteFunc(slices.Clone(p.hosts[host].Snapshot.Claims), func(n wire.Node) bool {
		return !n.Mine || !n.Preemptible || n.Phase != wire.Held || chosen(n)
	})
	enough := func(set []wire.Node) bool {
		return p.roomWithout(host, set).Fits(p.job.WantOn(p.hosts[host].Entry), p.tenant(host))
	}
	if len(victims) == 0 || !enough(victims) {
		return nil
	}
	// Sparing the small first leaves few and large victims; of equals, the oldest has most to lose.
	slices.SortStableFunc(victims, func(a, b wire.Node) int {
		return cmp.Or(running([]wire.Node{b})-running([]wire.Node{a}),
			len(a.Grant.GPUs)-len(b.Grant.GPUs), a.Grant.CPU-b.Grant.CPU, cmp.Compare(a.Grant.Memory, b.Grant.Memory))
	})
	for i := range victims {
		if enough(victims[i:i+1]) && running(victims) == len(victims) {
			return newestLike(victims[i:], enough)
		}
	}
	for i := 0; i < len(victims); {
		if spared := slices.Delete(slices.Clone(victims), i, i+1); enough(spared) {
			victims = spared
		} else {
			i++
		}
	}
	return victims
}

// newestLike picks, of the nodes as large as the first, the newest that is enough alone.
func newestLike(nodes []wire.Node, enough func([]wire.Node) bool) []wire.Node {
	pick, size := 0, nodes[0].Grant
	for i := range nodes {
		if g := nodes[i].Grant; g.CPU == size.CPU && g.Memory == size.Memory && len(g.GPUs) == len(size.GPUs) && enough(nodes[i:i+1]) {
			pick = i
		}
	}
	return nodes[pick : pick+1]
}
