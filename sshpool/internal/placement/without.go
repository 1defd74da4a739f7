package placement

import (
	"slices"

	"github.com/pool/pool/sshpool/internal/agent/record"
)

// FitsWithout reports whether the demand could be placed on the host if the claims with those tokens
// were gone. With preempt, it may also stop preemptible nodes.
func FitsWithout(host Host, demand *Demand, tokens []string, preempt bool) bool {
	if host.Room == nil {
		return false
	}
	host = demand.without(host, func(n record.Node) bool { return slices.Contains(tokens, n.Token) })
	return plan([]Host{host}, demand, preempt) != nil
}

// PossibleOnceEnabled is Possible, but with the hosts that the config disables.
func PossibleOnceEnabled(hosts []Host, demand *Demand) bool {
	hosts = slices.Clone(hosts)
	for i := range hosts {
		entry := *hosts[i].Entry
		entry.Disabled = entry.Departure == Removed
		hosts[i].Entry = &entry
	}
	return Possible(hosts, demand)
}
