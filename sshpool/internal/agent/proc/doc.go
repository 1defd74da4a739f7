//go:build linux

// Package proc reads the process table, starts processes, and signals only a process that is
// proven to be the one meant. Table and Launcher are the seams behind which a test has its own.
package proc
