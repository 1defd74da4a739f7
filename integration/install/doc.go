// Package install tests the ways of getting pool, each outside the checkout and against
// OpenSSH's sshd. Those with the build tag install need what make dist built: make test-install
// runs them.
package install
