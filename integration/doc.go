// Package integration tests the built command and the library against OpenSSH's sshd.
package integration
