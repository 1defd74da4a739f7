// Package sshpooltest runs a lab of SSH hosts inside the process, as httptest does a web server.
//
// The hosts listen on loopback and admit only the lab's own throwaway key. Commands really run,
// on this machine and as this user, so the agent and the workers are the real ones, and like any
// host this machine has to be Linux. Each host has its own ledger and an empty home.
package sshpooltest
