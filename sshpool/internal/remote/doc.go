// Package remote is one host as the master sees it: it installs the agent, keeps a
// connection to it, reconnects on demand, and makes typed calls with deadlines.
package remote
