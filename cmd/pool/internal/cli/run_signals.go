package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// insistence is how many of a signal it takes to stop the nodes. Those before go to the
// worker, which may need two Ctrl-Cs for itself, as Jupyter does. Zero means never.
func insistence(sig os.Signal) int {
	switch sig {
	case syscall.SIGINT:
		return 3
	case syscall.SIGTERM:
		return 2
	case syscall.SIGHUP:
		return 1
	}
	return 0
}

// relaySignals returns the signals for the workers, until ctx ends or one stops the nodes.
// Soon after that a signal has its usual effect, and the stop is left to the host.
func (r *run) relaySignals(ctx context.Context) <-chan os.Signal {
	const backlog = 8
	caught, relayed := make(chan os.Signal, backlog), make(chan os.Signal, backlog)
	signal.Notify(caught, append(endingSignals(), syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)...)
	r.tasks.Go(func() {
		defer signal.Stop(caught)
		seen := map[os.Signal]int{}
		for {
			var sig os.Signal
			select {
			case <-ctx.Done():
				return
			case sig = <-caught:
			}
			seen[sig]++
			working := r.working.Load()
			if !working || seen[sig] == insistence(sig) {
				if working {
					r.console.Say("stopping")
				}
				r.stop(signalError{sig.(syscall.Signal)})
				select {
				case <-ctx.Done():
				case <-time.After(patience):
				}
				return
			}
			if sig == syscall.SIGINT && seen[sig] == insistence(sig)-1 {
				r.console.Say("one more Ctrl-C stops the node")
			}
			select {
			case relayed <- sig:
			default: // The host is out of reach, and the user must still be able to insist.
			}
		}
	})
	return relayed
}
