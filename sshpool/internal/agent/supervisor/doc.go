//go:build linux

// Package supervisor is the process behind a node's id. It is detached from the connection
// that started it. It waits for the node's turn, runs the worker, watches its lease, ends its
// processes, and only then releases its claim.
//
// When a supervisor is killed, an agent starts an orphan cleaner: the same program, which skips
// to the ending.
package supervisor
