package transport

import (
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
)

// The wait doubles with each refusal, which keeps under fail2ban's default of five failures in ten minutes.
const (
	firstBackoff = time.Minute
	maxBackoff   = 10 * time.Minute
)

// backoff remembers refused host keys and logins.
type backoff struct {
	mu       sync.Mutex
	refusals map[string]refusal
}

type refusal struct {
	err   *Error
	waits wait.Backoff
	until time.Time
	// files were the known_hosts and key files at the time. When they change, so may the answer.
	files []stamp
}

// try runs login, unless it was refused lately and nothing has changed since.
func (b *backoff) try(r *route, login func() error) error {
	id := sync.OnceValue(r.id) // It is costly to write out, and most Dialers never meet a refusal.
	files := stampAll(slices.Concat(r.userKnownHosts, r.globalKnownHosts, r.identityFiles, r.certificateFiles))
	b.mu.Lock()
	var last refusal
	if len(b.refusals) > 0 {
		last = b.refusals[id()]
	}
	b.mu.Unlock()
	if last.err == nil || !slices.Equal(last.files, files) {
		last = refusal{waits: wait.Backoff{First: firstBackoff, Most: maxBackoff}, files: files}
	}
	if time.Now().Before(last.until) {
		return last.err
	}

	err := login()
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		if len(b.refusals) > 0 {
			delete(b.refusals, id())
		}
		return nil
	}
	if e := asError(StepConnect, err); e.refused {
		if b.refusals == nil {
			b.refusals = map[string]refusal{}
		}
		last.err, last.until = e, time.Now().Add(last.waits.Next())
		b.refusals[id()] = last
	}
	return err
}

func (b *backoff) forget(r *route) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.refusals, r.id())
}
