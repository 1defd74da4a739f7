//go:build linux

// Package fakehost is for tests: hosts that run the real agent and the real supervisor as goroutines,
// on a kernel and a disk in memory, under the clock of testing/synctest.
//
//	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
//		a := lab.Add("a")
//		link := lab.NewLink() // a remote.Opener, one for each master
//		…
//		link.Cut(a)
//		a.PowerCut(nil)
//	})
//
// A host is found by the Name of the transport.Destination, and the account by its User: ann (the default),
// bob or root. A Site needs a StateDir, and should declare its CPUs, memory and scratch. If the Destination has a
// KnownHosts file, the real SSH client first checks the host's key against it.
//
// Workers are Go functions. sleep, true, false, echo and cat are there, and Lab.Programs takes more.
// There is no shell, so a worker must do without the login shell. Terminals, tunnels, fetches,
// readiness by port, enforcement and nvidia-smi are not imitated, nor are file permissions.
package fakehost
