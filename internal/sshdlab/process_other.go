//go:build !linux

package sshdlab

import "syscall"

// dieWithParent leaves the server in the test's process group, the nearest that other systems offer.
func dieWithParent() *syscall.SysProcAttr { return nil }
