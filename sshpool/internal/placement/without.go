package placement

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// FitsWithout reports whether the job could be placed on the host if the claims with those tokens
// were gone. With preempt, it may also stop this account's preemptible nodes.
func FitsWithout(host Host, job *Job, tokens []string, preempt bool) bool {
	if host.Room == nil {
		return false
	}
	shot := *host.Snapshot
	shot.Claims = slices.DeleteFunc(slices.Clone(shot.Claims), func(n wire.Node) bool { return slices.Contains(tokens, n.Token) })
	room := wire.Available(shot.Capacity, shot.Claims)
	host.Snapshot, host.Room = &shot, &room
	return plan([]Host{host}, job, preempt) != nil
}

// PossibleOnceEnabled is Possible, but with the hosts that the config disables.
func PossibleOnceEnabled(hosts []Host, job *Job) bool {
	hosts = slices.Clone(hosts)
	for i := range hosts {
		entry := *hosts[i].Entry
		entry.Disabled = false
		hosts[i].Entry = &entry
	}
	return Possible(hosts, job)
}
