package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/pool/pool/elastic"
)

// work calls the master again and again, so that one which restarts finds its workers.
// If none comes back, the node's lease ends this process.
func work(ctx context.Context, self elastic.Identity) {
	for ctx.Err() == nil {
		slog.Info("no master", "error", takeTasks(ctx, self))
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// takeTasks kills its tasks when the connection ends, as the master then gives them to others.
func takeTasks(ctx context.Context, self elastic.Identity) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", self.Master)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	tasks, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	// The connection closes first, so that a killed task is not reported as failed.
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	err = json.NewEncoder(conn).Encode(hello{Node: self.ID, CPU: self.Resources.CPU})
	for in := json.NewDecoder(conn); err == nil; {
		var t task
		if err = in.Decode(&t); err == nil {
			running.Go(func() { _ = json.NewEncoder(conn).Encode(t.run(tasks, self.ID)) })
		}
	}
	return err
}

func (t task) run(ctx context.Context, node elastic.NodeID) result {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", t.Command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	r := result{Line: t.Line, Node: node, Output: string(output)}
	if err != nil {
		r.Error = err.Error()
	}
	return r
}
