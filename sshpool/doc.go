// Package sshpool makes an elastic node pool of machines that can be reached by SSH.
//
// A [Pool] holds an inventory of hosts. [Pool.Factory] gives the [elastic.Factory] for one
// worker, and the Pool's other methods do whatever the pool command does. The hosts hold
// all state, so any number of Pools, in any number of processes, can share them.
package sshpool
