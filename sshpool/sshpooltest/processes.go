package sshpooltest

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// deathTimeout is for a process that is stuck in the kernel.
const deathTimeout = time.Minute

// killAll kills every process that has the variable in its environment, and their descendants. That
// is all of a host: its supervisors inherit the variable, and are the ancestors of all that their nodes start.
func killAll(variable string) error {
	for {
		frozen, err := freezeAll(variable)
		for _, process := range frozen {
			_ = process.Kill() // It fails only for one that has ended.
			_ = process.Release()
		}
		if err != nil || len(frozen) == 0 {
			return err
		}
		// Only a parent is told of a process's end, so this polls.
		deadline := time.Now().Add(deathTimeout)
		for pid := range frozen {
			for ; lives(pid); time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					return fmt.Errorf("process %d has not ended %v after it was killed", pid, deathTimeout)
				}
			}
		}
	}
}

// freezeAll stops the processes before any is killed, so that none lives to record another's end.
func freezeAll(variable string) (map[int]*os.Process, error) {
	frozen := map[int]*os.Process{}
	belongs := func(pid int) bool {
		_, parent := statOf(pid)
		return lives(pid) && (frozen[parent] != nil || slices.Contains(environOf(pid), variable))
	}
	for {
		entries, err := os.ReadDir("/proc")
		before := len(frozen)
		for _, entry := range entries {
			pid, notAPid := strconv.Atoi(entry.Name())
			if notAPid != nil || pid <= 1 || pid == os.Getpid() || frozen[pid] != nil || !belongs(pid) {
				continue
			}
			process, err := os.FindProcess(pid)
			if err != nil {
				continue
			}
			// The handle names one process for good, so a second look rules out a pid that was reused.
			if belongs(pid) && process.Signal(syscall.SIGSTOP) == nil {
				frozen[pid] = process
			} else {
				_ = process.Release()
			}
		}
		if err != nil || len(frozen) == before {
			return frozen, err
		}
	}
}

func environOf(pid int) []string {
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return strings.Split(string(environ), "\x00")
}

// statOf returns no state for a process that is gone.
func statOf(pid int) (state string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	_, _ = fmt.Sscan(string(afterName), &state, &parent)
	return state, parent
}

// lives is true of a zombie whose other threads still hold its files and locks.
func lives(pid int) bool {
	state, _ := statOf(pid)
	if state != "Z" {
		return state != ""
	}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return len(threads) > 1
}
