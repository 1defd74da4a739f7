//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

func (n *node) setUp() error {
	for i, step := range n.spec.Setup {
		n.update(func(s *record.Status) { s.Reason = fmt.Sprintf("running setup step %d of %d", i+1, len(n.spec.Setup)) })
		if err := n.runStep(step); err != nil {
			return fmt.Errorf("setup step %d failed: %w", i+1, err)
		}
	}
	return nil
}

// runStep lets one node run a once-only step while its neighbours wait. A step that
// fails is not remembered, so the next node tries it again.
func (n *node) runStep(step wire.Step) error {
	if step.Once == "" {
		return n.runHook(n.stopped, step.Command)
	}
	dir := filepath.Join(n.ledger.Dir, "once")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	done, err := os.OpenFile(filepath.Join(dir, filepath.Base(step.Once)), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = done.Close() }()
	for errors.Is(unix.Flock(int(done.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		if !pause(n.stopped, 20*time.Millisecond) {
			return n.stopped.Err()
		}
	}
	if info, err := done.Stat(); err != nil || info.Size() > 0 {
		return err
	}
	if err := n.runHook(n.stopped, step.Command); err != nil {
		if n.stopped.Err() != nil {
			// The lock is kept until the interrupted step is gone, so two never run at once.
			n.endTree(time.Time{})
		}
		return err
	}
	_, err = done.WriteString("done\n")
	return err
}
