// Package wire is all that the master and the agent share: the calls between them, the
// values that those carry, and the arithmetic of what fits on a host.
//
// A call has a yamux stream to itself: one frame out, one frame back. Both ends are always
// of the same build, so calls may change freely. The types with JSON tags are also stored
// in the ledger, where agents of every version read them: those only ever gain fields.
package wire
