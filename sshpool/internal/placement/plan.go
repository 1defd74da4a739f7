package placement

import (
	"cmp"
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// MaxNodes is the most that one start makes.
const MaxNodes = 5000

// Share is one host's part of a plan.
type Share struct {
	// Host is an index into the hosts that were planned with.
	Host  int
	Count int
	// Victims are the preemptible nodes that must end first.
	Victims []wire.Node

	room   *wire.Room
	grants []wire.Grant
}

// Grants are what the nodes are expected to get. Those that will be queued have none.
func (s Share) Grants() []wire.Grant { return s.grants }

// Plan places all of the job's nodes, or returns nil.
func Plan(hosts []Host, job *Job) []Share { return plan(hosts, job, false) }

// PlanPreempting is Plan, but stops this account's preemptible nodes where there is no other room.
func PlanPreempting(hosts []Host, job *Job) []Share { return plan(hosts, job, true) }

func plan(hosts []Host, job *Job, preempt bool) []Share {
	if job.Same == "" {
		return planWithin(hosts, job, preempt, nil)
	}
	// The policy's choice of a first host decides which value is tried first.
	values := make([]string, len(hosts))
	for i := range hosts {
		values[i] = LabelsOf(hosts[i].Entry, hosts[i].Snapshot)[job.Same]
	}
	var best []Share
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		if value == "" {
			continue
		}
		shares := planWithin(hosts, job, preempt, func(i int) bool { return values[i] == value })
		if shares != nil && (best == nil || job.comparePlans(hosts, shares, best) < 0) {
			best = shares
		}
	}
	return best
}

func (j *Job) comparePlans(hosts []Host, a, b []Share) int {
	victims := func(shares []Share) (n int) {
		for _, share := range shares {
			n += len(share.Victims)
		}
		return n
	}
	first, second := &hosts[a[0].Host], &hosts[b[0].Host]
	return cmp.Or(victims(a)-victims(b), j.rank(first, first.Room).compare(j.rank(second, second.Room)), a[0].Host-b[0].Host)
}

// planWithin gives each node all of its CPU range if it can, and else only the least.
func planWithin(hosts []Host, job *Job, preempt bool, within func(int) bool) []Share {
	p := planner{hosts: hosts, job: job, within: within, preempt: preempt}
	if job.ranged() && job.Count > 1 && !job.Queue {
		if shares := (&planner{hosts: hosts, job: job, within: within}).run(); shares != nil {
			return shares
		}
		p.among = MaxNodes << 16
	}
	return p.run()
}

func (j *Job) ranged() bool {
	return j.Want.MaxCPU > max(j.Want.CPU, 1) || (j.Want.CPU == 0 && j.Want.GPU > 0)
}

type planner struct {
	hosts   []Host
	job     *Job
	within  func(int) bool
	preempt bool
	// among is as for wire.Room.Offer.
	among int

	shares []Share
	// shareOf leads from a host's index to its share, plus one.
	shareOf         map[int]int
	nodes, cpu, gpu int
}

func (p *planner) run() []Share {
	p.shareOf = map[int]int{}
	for p.nodes < p.job.Count || p.cpu < p.job.CPU || p.gpu < p.job.GPU {
		host := p.pick()
		if host < 0 && p.preempt {
			host = p.makeRoom()
		}
		if host < 0 && p.job.Queue {
			return p.enqueueRest()
		}
		if host < 0 || p.nodes == MaxNodes {
			return nil
		}
		p.take(host)
	}
	return p.shares
}

func (p *planner) share(host int) *Share {
	if p.shareOf[host] == 0 {
		p.shares = append(p.shares, Share{Host: host, room: p.hosts[host].Room.Clone()})
		p.shareOf[host] = len(p.shares)
	}
	return &p.shares[p.shareOf[host]-1]
}

func (p *planner) tenant(host int) wire.Tenant {
	return wire.Tenant{UID: p.hosts[host].Snapshot.UID, Owner: p.job.Owner}
}

func (p *planner) take(host int) {
	share := p.share(host)
	grant, _ := share.room.Offer(p.job.WantOn(p.hosts[host].Entry), p.tenant(host), p.among)
	share.room.Take(grant, p.tenant(host))
	share.Count, share.grants = share.Count+1, append(share.grants, grant)
	p.nodes, p.cpu, p.gpu = p.nodes+1, p.cpu+grant.CPU, p.gpu+len(grant.GPUs)
}

// open reports whether the host may get another node, room aside.
func (p *planner) open(host int) bool {
	h := &p.hosts[host]
	if at := p.shareOf[host]; at > 0 && p.job.PerHost > 0 && p.shares[at-1].Count >= p.job.PerHost {
		return false
	}
	return (p.within == nil || p.within(host)) && p.job.Candidate(h.Entry) && p.job.hindrance(h) == ""
}

// pick ranks first and checks second: ranking is the cheaper, and rules out most hosts.
func (p *planner) pick() int {
	best, bestRank := -1, rank{}
	for i := range p.hosts {
		h := &p.hosts[i]
		room := h.Room
		if room == nil {
			continue
		}
		if len(p.shares) > 0 && p.shareOf[i] > 0 {
			room = p.share(i).room
		}
		r := p.job.rank(h, room)
		if (best < 0 || r.compare(bestRank) < 0) && room.Fits(p.job.WantOn(h.Entry), p.tenant(i)) && p.open(i) {
			best, bestRank = i, r
		}
	}
	return best
}

// rank is lower for a better host. Equals go by their order in the inventory.
type rank struct {
	tier  int
	score float64
	tie   int
}

func (r rank) compare(other rank) int {
	switch {
	case r.tier != other.tier:
		return r.tier - other.tier
	case r.score != other.score:
		return cmp.Compare(r.score, other.score)
	}
	return r.tie - other.tie
}

func (j *Job) rank(h *Host, room *wire.Room) (r rank) {
	switch j.Policy {
	case Ordered:
	case Spread:
		r.score, r.tie = room.Fullness(), -room.CPU
	default:
		if r.score = -room.Fullness(); j.WastesGPUs(room.Total) {
			r.tier = 1
		}
	}
	if h.LastResort {
		r.tier += 2
	}
	return r
}

// WastesGPUs reports whether the job would take CPUs that the host's cards may need.
func (j *Job) WastesGPUs(total wire.Capacity) bool {
	return j.Want.GPU == 0 && (len(total.Cards) > 0 || total.CardsUnknown != "")
}
