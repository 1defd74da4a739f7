//go:build linux

// Package proc reads the process table, proves which processes are a node's, and
// signals only those.
package proc
