// Package demand is an [elastic.Queue] for any queue that a local command can count.
package demand

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pool/pool/elastic"
)

// Queue runs its commands on this machine. They never appear in an error, as they may hold a password.
type Queue struct {
	// Count prints the number of tasks that are waiting or running.
	Count []string
	// PerNode is the number of tasks that one node is for. Zero means one.
	PerNode int
	// Release, unless nil, is run with $POOL_NODE_ID. It exits 0 once that node has no task and
	// will get none, and 1 if it is busy.
	Release []string
}

// Demand is enough nodes for the count.
func (q Queue) Demand(ctx context.Context) (elastic.Demand, error) {
	tasks, err := q.count(ctx)
	perNode := max(q.PerNode, 1)
	return elastic.Demand{MinNodes: (tasks + perNode - 1) / perNode, Anonymous: true}, err
}

// Retire asks Release. Without it, only a count of zero proves that a node is idle.
func (q Queue) Retire(ctx context.Context, id elastic.NodeID) error {
	if q.Release == nil {
		tasks, err := q.count(ctx)
		if err == nil && tasks > 0 {
			return elastic.ErrBusy
		}
		return err
	}
	_, err := run(ctx, "--retire", q.Release, "POOL_NODE_ID="+string(id))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return elastic.ErrBusy
	}
	return err
}

func (q Queue) count(ctx context.Context) (int, error) {
	output, err := run(ctx, "--demand", q.Count)
	if err != nil {
		return 0, err
	}
	// An empty output is no zero: a pipeline whose first part failed must not empty the pool.
	tasks, err := strconv.ParseUint(output, 10, 30)
	if err != nil {
		return 0, fmt.Errorf("the --demand command printed %.40q, which is not a number of tasks", output)
	}
	return int(tasks), nil
}

const (
	// limit ends a command that hangs.
	limit = time.Minute
	// mostOutput is kept of each stream.
	mostOutput = 1024
)

// run takes the command's whole process group with it when ctx ends.
func run(ctx context.Context, flag string, command []string, env ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stdout, stderr head
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &stdout, &stderr
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return "", fmt.Errorf("the %s command did not finish: %w", flag, ctx.Err())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("the %s command failed: %w%s", flag, err, strings.TrimSuffix(": "+stderr.String(), ": "))
	}
	return stdout.String(), nil
}

// head keeps the beginning of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), mostOutput-len(*h))]...)
	return len(p), nil
}

func (h *head) String() string { return string(bytes.TrimSpace(*h)) }
