//go:build linux

// Package supervisor is the process behind a node's id. It is detached from the connection
// that started it, and is the subreaper of all that the worker starts. It runs the worker,
// keeps its log, watches its lease, ends its tree, and only then releases its claim.
//
// When a supervisor is killed, an agent starts an heir: the same program, which skips to
// the ending.
package supervisor
