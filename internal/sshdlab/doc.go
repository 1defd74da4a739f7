// Package sshdlab gives tests and benchmarks real SSH servers on loopback: OpenSSH's sshd, or
// Dropbear. It works as root and as an ordinary user, reads neither ~/.ssh nor the system's
// sshd_config, and leaves no process behind, even when the test binary is killed.
//
//	lab := sshdlab.New(t)
//	server := lab.Start(sshdlab.Options{})
//	// log in to server.Host:server.Port as lab.User, with lab.KeyFile and lab.KnownHosts
//
// A [Proxy] in front of a server cuts, stalls or delays its connections.
package sshdlab
