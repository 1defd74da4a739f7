package fleet

import (
	"context"
	"slices"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/remote"
)

// View is one host in a Survey.
type View struct {
	Host *Host
	// Snapshot is the last seen, or nil, when Err is set.
	Snapshot *wire.Snapshot
	Err      error
	// SameAs is the earlier host of which this one is a second name.
	SameAs *Host
}

// Survey is some hosts at about one moment.
type Survey []View

// Survey asks the hosts.
func (f *Fleet) Survey(ctx context.Context, hosts []*Host, how wire.LookArgs) Survey {
	survey := make(Survey, len(hosts))
	Each(hosts, func(i int, host *Host) error {
		shot, err := host.Look(ctx, how)
		if err != nil {
			shot = host.State().Snapshot
		}
		survey[i] = View{Host: host, Snapshot: shot, Err: err}
		return nil
	})
	survey.findAliases()
	f.finishAbandonedGangs(ctx, survey)
	return survey
}

// recall is the hosts as they last reported themselves.
func recall(hosts []*Host) Survey {
	survey := make(Survey, len(hosts))
	for i, host := range hosts {
		state := host.State()
		if survey[i] = (View{Host: host, Snapshot: state.Snapshot}); !state.Connected {
			survey[i].Err = &remote.Error{Host: host.Name(), Err: failureOf(state)}
		}
	}
	survey.findAliases()
	return survey
}

// findAliases lets a name that answers stand for the machine before one that does not.
func (s Survey) findAliases() {
	type account struct {
		ledger string
		uid    int
	}
	first := map[account]*Host{}
	for _, silent := range []bool{false, true} {
		for i := range s {
			if view := &s[i]; view.Snapshot != nil && (view.Err != nil) == silent {
				key := account{view.Snapshot.Ledger, view.Snapshot.UID}
				if view.SameAs = first[key]; view.SameAs == nil {
					first[key] = view.Host
				}
			}
		}
	}
}

// Claims lists every claim once, reservations too. A claim that several names of a machine
// show goes by the name that it was started under, if that is one of them.
func (s Survey) Claims() []Node {
	var nodes []Node
	type identity struct{ ledger, token string }
	index := map[identity]int{}
	for _, view := range s {
		if view.Snapshot == nil {
			continue
		}
		for _, claim := range view.Snapshot.Claims {
			node := Node{Node: claim, Host: view.Host, Unknown: view.Err != nil}
			key := identity{view.Snapshot.Ledger, claim.Token}
			if at, seen := index[key]; !seen {
				index[key], nodes = len(nodes), append(nodes, node)
			} else if node.standing() > nodes[at].standing() {
				nodes[at] = node
			}
		}
	}
	return nodes
}

func (n Node) standing() (rank int) {
	for _, good := range []bool{!n.Unknown, n.Mine, n.Claim.Host == n.Host.Name()} {
		if rank *= 2; good {
			rank++
		}
	}
	return rank
}

// Nodes lists the live nodes.
func (s Survey) Nodes() []Node {
	return slices.DeleteFunc(s.Claims(), func(n Node) bool { return !n.Committed() })
}

// Partial names the silent hosts in an *elastic.PartialError, or returns nil.
func (s Survey) Partial() error {
	var silent []string
	var errs []error
	for _, view := range s {
		if view.Err != nil {
			silent, errs = append(silent, view.Host.Name()), append(errs, view.Err)
		}
	}
	if silent == nil {
		return nil
	}
	return &elastic.PartialError{Hosts: silent, Err: Join(errs...)}
}

// finishAbandonedGangs closes the one gap that a gang's own timers leave: a master that died
// between confirming some members and the rest. The rest have ended and said so.
func (f *Fleet) finishAbandonedGangs(ctx context.Context, survey Survey) {
	abandoned := map[string]bool{}
	for _, view := range survey {
		if view.Err == nil {
			for _, batch := range view.Snapshot.Abandoned {
				abandoned[batch] = true
			}
		}
	}
	if len(abandoned) == 0 {
		return
	}
	left := slices.DeleteFunc(survey.Nodes(), func(n Node) bool {
		return !n.Mine || n.Unknown || !abandoned[n.Batch] || n.Status.State == record.StateStopping
	})
	Each(byHost(left, func(n Node) *Host { return n.Host }), func(_ int, nodes []Node) error {
		args := wire.StopArgs{Grace: wire.OwnGrace, Cause: record.CauseGang, Reason: "its master went away before the whole gang had started"}
		for _, node := range nodes {
			args.Refs = append(args.Refs, node.Ref())
		}
		_, err := remote.Call(ctx, nodes[0].Host.Host, wire.Stop, args, wire.Poll)
		return err
	})
}
