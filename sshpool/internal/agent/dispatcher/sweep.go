//go:build linux

package dispatcher

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/server"
	"github.com/pool/pool/sshpool/internal/agent/spool"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// sweep is one that has jobs waiting or running here.
type sweep struct {
	d *dispatcher

	holding *spool.Holding
	list    wire.List
	// template and local go by the holding's offer of that generation. They change with it, so the
	// goroutines of attempts use neither.
	template   wire.Template
	local      server.Local
	generation int64
	// stuck is set when its next job has not fitted, until the round has noted that.
	stuck bool
	// stoodAt is when it last took or renewed its place in line, or zero if it has none.
	stoodAt time.Time
	// stoodFor is how many jobs waited then.
	stoodFor int
	// stoodUnder is the generation of the offer then.
	stoodUnder int64
	openedAt   time.Time

	mu sync.Mutex
	// followed has the token of each attempt that a goroutine sees to its end, and whether it was told to stop.
	followed map[string]bool
	ended    bool
}

// open fails only for now: the next round tries again.
func (d *dispatcher) open(report record.Holding) (*sweep, error) {
	if s := d.sweeps[report.ID]; s != nil {
		return s, s.takeOffer(report)
	}
	holding, err := d.spool.Holding(report.Sweep.ID)
	if err != nil {
		return nil, err
	}
	s := &sweep{d: d, holding: holding, openedAt: time.Now(), followed: map[string]bool{}}
	if s.template, err = holding.Template(); err != nil {
		return nil, d.bar(holding, report, err)
	}
	if s.list, err = holding.List(); err != nil {
		return nil, d.bar(holding, report, err)
	}
	if err := s.takeOffer(report); err != nil {
		return nil, err
	}
	d.sweeps[report.ID] = s
	return s, nil
}

// takeOffer has the next jobs go by the report's offer. The sweep keeps its turn.
func (s *sweep) takeOffer(report record.Holding) error {
	if s.local != (server.Local{}) && s.generation == report.Offer.Generation {
		return nil
	}
	template := s.template
	if report.Offer.Generation > 0 {
		template.Take(report.Offer, &report.Sweep)
	}
	local, err := s.d.site(template.Site, filepath.Dir(s.holding.Data))
	if err != nil {
		return s.d.bar(s.holding, report, err)
	}
	s.template, s.local, s.generation = template, local, report.Offer.Generation
	return nil
}

// offerChanged reports whether the holding has got another offer since the round began. That wakes the next round.
func (s *sweep) offerChanged() bool {
	report, err := s.holding.Report()
	return err == nil && report.Offer.Generation != s.generation
}

// bar counts a fault that keeps all of a sweep's jobs from starting as a misfire, so that it shows,
// and balancing takes them elsewhere.
func (d *dispatcher) bar(holding *spool.Holding, report record.Holding, fault error) error {
	if !report.Misfires.Bar() {
		_, _ = holding.Edit(wire.EditArgs{Misfire: fault.Error()})
	}
	return fault
}

// site is this host as one inventory declares it.
type site struct {
	local server.Local
	// data is held open with a flock, which keeps systemd-tmpfiles from the sweeps' files.
	data disk.File
}

func (d *dispatcher) site(declared wire.Site, dataFolder string) (server.Local, error) {
	key := fmt.Sprint(declared)
	if known, ok := d.sites[key]; ok {
		return known.local, nil
	}
	local, err := server.NewLocal(d.sys, declared, d.spool)
	if err != nil {
		return local, err
	}
	opened := site{local: local}
	if dataFolder != d.spool.Dir {
		if opened.data, err = disk.Open(d.sys.Disk, dataFolder); err == nil {
			_ = d.sys.Disk.Flock(opened.data, unix.LOCK_SH)
		}
	}
	d.sites[key] = opened
	return local, nil
}

// request is all that decides whether a sweep's next job fits.
type request struct {
	local       server.Local
	want        record.Want
	owner       string
	preemptible bool
}

// kind is what the sweeps that share one place in line have in common. One that waits last, or for a GPU,
// must not leave the others without a turn.
type kind struct {
	owner              string
	preemptible, cards bool
}

func (s *sweep) kind() kind {
	claim := &s.template.Claim
	return kind{claim.Owner, claim.Preemptible, claim.Want.TakesCards()}
}

func (s *sweep) request() request {
	claim := &s.template.Claim
	return request{s.local, claim.Want, claim.Owner, claim.Preemptible}
}

// judgeDependencies releases or cancels the sweep's jobs if what this host has of the others settles that.
func (s *sweep) judgeDependencies(report record.Holding, all []record.Holding) record.Holding {
	edit := wire.EditArgs{Release: true}
	for _, dependency := range report.Sweep.After {
		var jobs []record.Run
		if at := slices.IndexFunc(all, func(h record.Holding) bool { return h.Sweep.ID == dependency.Sweep }); at >= 0 {
			jobs = all[at].Outline
		}
		met, broken := dependency.Judge(jobs)
		edit.Release = edit.Release && met
		if broken != "" {
			edit.Changes = wire.GiveUpOn(report.Outline, record.Cancelled, broken)
		}
	}
	if !edit.Release && edit.Changes == nil {
		return report
	}
	if edited, err := s.holding.Edit(edit); err == nil {
		return edited
	}
	return report
}
