// Package jobs is the master's side of sweeps. The hosts hold them, and start their own jobs. A master
// submits them, puts the hosts' reports together, and balances: a pure plan of steps, each of which
// is safe to repeat, to leave half done, and to run beside any other master's.
package jobs
