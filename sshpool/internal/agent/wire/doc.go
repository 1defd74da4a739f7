// Package wire is the calls between the master and the agent, and the connection that carries them.
//
// A call has a yamux stream to itself: one frame out, one frame back. The stream may then carry
// another. Both ends are always of the same build, so calls may change freely.
package wire
