package sshpool

// Reload changes the hosts, the placement and the policy under running nodes. It drops no connection
// that is in use, and so no tunnel. Calls under way follow the change: a Factory, [Pool.Keep],
// [Pool.Balance], [Pool.WaitJobs], [Pool.Follow], and a start that waits.
//
//   - An added host takes work at once. A master that has adopted its group adopts it there too.
//   - Capacity, labels, env and the rest of a host's entry hold for the nodes that start next. Nodes that
//     run or are queued keep what they have. The key, known_hosts and transport hold from the next login.
//   - The sweeps that a host already holds take its new capacity, GPUIgnore and Exclusive as soon as
//     [Pool.Balance], [Pool.WaitJobs], [Pool.Submit] or [Pool.Retry] runs, and keep the rest of the old entry.
//     An entry that sets none of these reaches them only through a call that is under way.
//   - A removed host is [HostDisabled]. It is listed, and its leases are renewed, until the account has no
//     node and no unfinished job there. Then it leaves and its connection ends, while the ids of its nodes and
//     jobs still work. If it is silent it stays until the leases seen there have run out; for work with no
//     lease, ten minutes, after which the Logger is warned.
//   - A host whose Hostname, Port, User, StateDir or ssh config changes stays as it is if it proves to be the same
//     account and ledger, with no reboot in between. Otherwise the old one is removed as above, and the
//     new one takes its name when it has left.
//
// An invalid config, or one with another Owner, is a [*ConfigError] and changes nothing. Agents, Logger,
// Passphrase and Progress stay those that [New] was given. Reload waits a second at most, for removed
// hosts to show that they are empty.
func (p *Pool) Reload(cfg Config) error {
	if err := p.fleet.Closed(); err != nil {
		return err
	}
	if err := cfg.Validate(); err != nil {
		return err
	}
	if owner := cfg.owner(); owner != p.Owner() {
		return mistake("owner: it cannot change from %q to %q without a restart, as the nodes are the owner's", p.Owner(), owner)
	}
	p.reloading.Lock()
	// The rules come first, as it is the new inventory that makes the starts under way read them.
	p.launcher.SetRules(cfg.rules())
	awaitEmpty := p.fleet.Reload(cfg.inventory())
	p.reloading.Unlock()
	awaitEmpty()
	return nil
}
