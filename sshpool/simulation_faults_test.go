//go:build linux

package sshpool_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/fakehost"
)

// The kinds of fault that a host can have.
const (
	cutLink          = "cut link"
	killedAgent      = "killed agent"
	killedSupervisor = "killed supervisor"
	killedDispatcher = "killed dispatcher"
	killedWorker     = "killed worker"
	pausedAgent      = "paused agent"
	pausedNode       = "paused node"
	deletedFiles     = "deleted files"
	badDisk          = "full or read-only disk"
	slowHost         = "slow host"
	powerCut         = "power cut"
	// These are no faults, but explain what happens to nodes as those do.
	cleaned = "cleaned"
	drained = "drained"
)

func (w *world) faults() []step {
	return []step{
		{"fault: cut link", 6, w.cutLink},
		{"fault: silent link", 2, w.silenceLink},
		{"fault: untrusted host key", 2, w.spoilKey},
		{"fault: killed master", 3, w.killMaster},
		{"fault: killed process", 5, func() { w.strike(w.kill) }},
		{"fault: paused process", 3, w.pauseProcess},
		{"fault: paused past a lease", 2, w.pauseSupervisors},
		{"fault: deleted files", 4, w.deleteFiles},
		{"fault: bad disk", 1, w.spoilDisk},
		{"fault: slow host", 1, w.slowDown},
		{"fault: power cut", 2, w.cutPower},
	}
}

// suffer notes a fault that lasts for a while, which may be no time. Mend, unless nil, is called after that.
func (w *world) suffer(h *host, kind string, lasts time.Duration, mend func()) {
	w.note(func() {
		if until := time.Now().Add(lasts); until.After(h.had[kind]) {
			h.had[kind] = until
		}
	})
	if mend != nil {
		w.mendAfter(lasts, mend)
	}
}

func (w *world) mendAfter(lasts time.Duration, mend func()) {
	w.note(func() { w.unmended++ })
	time.AfterFunc(lasts, func() {
		mend()
		w.note(func() { w.unmended-- })
	})
}

func (w *world) duration() time.Duration {
	return pick(w, 100*time.Millisecond, time.Second, 3*time.Second, 10*time.Second)
}

// strike aims a fault at some process now, or at whichever is in the middle of something soon.
func (w *world) strike(fault func(*host, *fakehost.Process)) {
	h := pick(w, w.hosts...)
	if w.oneIn(2) {
		h.Trap(1+w.random.IntN(400), func(p *fakehost.Process) { fault(h, p) })
		return
	}
	// The draw is the same however many processes there are, so that the seed fixes all later draws.
	choice, all := w.random.IntN(1000), h.Processes()
	if all = slices.DeleteFunc(all, func(p *fakehost.Process) bool { return p.Role == fakehost.Bystander }); len(all) > 0 {
		fault(h, all[choice%len(all)])
	}
}

func (w *world) cutLink() {
	m := pick(w, w.masters...)
	w.strike(func(h *host, _ *fakehost.Process) {
		w.say("%s loses its connection to %s", m.name, h.Name)
		w.suffer(h, cutLink, 0, nil)
		m.link.Cut(h.Host)
	})
}

func (w *world) silenceLink() {
	m, h, lasts := pick(w, w.masters...), pick(w, w.hosts...), w.duration()
	if m.link.Silent(h.Host) {
		return
	}
	w.say("%s hears nothing of %s for %v", m.name, h.Name, lasts)
	w.note(func() { m.silentSince[h] = time.Now() })
	m.link.Silence(h.Host)
	w.mendAfter(lasts, func() {
		w.note(func() { m.silentSince[h], m.silentUntil[h] = time.Time{}, time.Now() })
		m.link.Mend(h.Host)
	})
}

func (w *world) killMaster() {
	i := w.random.IntN(len(w.masters))
	m := w.masters[i]
	w.say("%s is killed", m.name)
	w.note(func() { m.killed = true })
	m.link.Drop()
	w.pending.Go(func() { _ = m.pool.Close() })
	w.masters[i] = w.newMaster(m.user)
}

func nameOf(p *fakehost.Process) string {
	return fmt.Sprintf("%s %s:%d", []string{"bystander", "agent", "supervisor", "worker", "dispatcher"}[p.Role], p.Host.Name, p.PID)
}

func (w *world) kill(h *host, p *fakehost.Process) {
	w.say("%s is killed", nameOf(p))
	w.suffer(h, []string{"", killedAgent, killedSupervisor, killedWorker, killedDispatcher}[p.Role], 0, nil)
	if p.Role == fakehost.Dispatcher {
		w.count("dispatchers killed")
	}
	p.Signal(syscall.SIGKILL)
	w.noteUnclaimed(h)
}

func (w *world) pauseProcess() {
	lasts := w.duration()
	w.strike(func(h *host, p *fakehost.Process) {
		w.say("%s is paused for %v", nameOf(p), lasts)
		w.suffer(h, []string{"", pausedAgent, pausedNode, pausedNode, pausedNode}[p.Role], lasts, func() { p.Signal(syscall.SIGCONT) })
		p.Signal(syscall.SIGSTOP)
	})
}

// pauseSupervisors stops all of a host's for longer than a lease, and less than the longest work.
func (w *world) pauseSupervisors() {
	const lasts = shortLease + time.Second
	h := pick(w, w.hosts...)
	w.say("the supervisors of %s are paused for %v", h.Name, lasts)
	for _, p := range h.Processes() {
		if p.Role == fakehost.Supervisor {
			w.suffer(h, pausedNode, lasts, func() { p.Signal(syscall.SIGCONT) })
			p.Signal(syscall.SIGSTOP)
		}
	}
}

func (w *world) deleteFiles() {
	user, choice := pick(w, "ann", "bob"), w.random.IntN(1000)
	folder := stateDir + map[string]string{"ann": "/pool-1001", "bob": "/pool-1002"}[user]
	what := pick(w, "", "/claims", "/claims", "one claim", "one claim", "/nodes", "/ids", "/logs", "/queue", "/cache")
	w.strike(func(h *host, _ *fakehost.Process) {
		path := folder + what
		if what == "one claim" {
			all := slices.Sorted(maps.Keys(h.Files(folder + "/claims")))
			if len(all) == 0 {
				return
			}
			path = all[choice%len(all)]
		}
		w.say("%s:%s is deleted", h.Name, path)
		w.suffer(h, deletedFiles, 0, nil)
		w.note(func() { h.marks[user].unsure = h.marks[user].unsure || what == "" })
		h.Delete(path)
		w.noteUnclaimed(h)
	})
}

func (w *world) spoilDisk() {
	space, lasts := pick(w, fakehost.Full, fakehost.Full, fakehost.ReadOnly), w.duration()
	w.strike(func(h *host, _ *fakehost.Process) {
		w.say("the disk of %s is %s for %v", h.Name, []string{"", "full", "read-only"}[space], lasts)
		w.suffer(h, badDisk, lasts, func() { h.SetSpace(fakehost.Roomy) })
		h.SetSpace(space)
	})
}

func (w *world) slowDown() {
	const lasts = 20 * time.Second
	h := pick(w, w.hosts...)
	w.say("%s takes seconds to start a process", h.Name)
	w.suffer(h, slowHost, lasts, func() { h.SetExecTime(3 * time.Millisecond) })
	h.SetExecTime(2500 * time.Millisecond)
}

func (w *world) cutPower() {
	luck, odds := rand.New(rand.NewPCG(w.random.Uint64(), 0)), pick(w, 0, 0, 30, 70)
	w.strike(func(h *host, _ *fakehost.Process) {
		w.say("%s loses power", h.Name)
		w.suffer(h, powerCut, 0, nil)
		w.note(func() {
			h.PowerCut(func() bool { return luck.IntN(100) < odds })
			h.addBystanders()
		})
	})
}
