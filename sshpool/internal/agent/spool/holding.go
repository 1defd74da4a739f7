//go:build linux

package spool

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// The entries of a sweep's folder.
const (
	headFile     = "sweep.json"
	orderFile    = "order.gob"
	listFile     = "list.gob"
	templateFile = "template.gob"
	journalFile  = "journal"
	secretsFile  = "secrets.gob"
	loginPrefix  = "login-"
	endsFolder   = "ends"
)

// mostOutlined bounds the outline that a summary carries, which other accounts have to read too.
const mostOutlined = 2000

// head is the part of a holding that never changes.
type head struct {
	Sweep record.Sweep `json:"sweep"`
	ID    string       `json:"id"`
	// Data is the folder in data_dir with the sweep's files, and its attempts' work folders and logs.
	Data string `json:"data"`
}

// Holding is one sweep in the spool. It is safe for concurrent use.
type Holding struct {
	head
	spool *Spool
	dir   string

	mu      wait.Mutex
	journal *journal
	// report is the last that was made, or read from the summary.
	report record.Holding
}

func (h *Holding) path(name string) string { return filepath.Join(h.dir, name) }

// Report is the holding as it now is. It must not be changed.
func (h *Holding) Report() (record.Holding, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	info, err := h.spool.fsys.Lstat(h.path(journalFile))
	if h.report.ID == "" {
		// The summary of a sweep of which nothing runs here spares each new agent the reading of its journal.
		var summary record.Holding
		if h.spool.ledger.ReadPublicJSON(h.spool.summaryPath(h.Sweep.ID), &summary) == nil && summary.ID == h.ID && summary.Outline != nil {
			h.report = summary
		}
	}
	leftover := h.report.Counts.Unfinished() == 0 && h.Sweep.Secrets && disk.Exists(h.spool.fsys, h.path(secretsFile))
	if err == nil && h.report.ID != "" && h.report.Revision == info.Size() && !leftover {
		return h.report, nil
	}
	err = h.locked(func() error {
		h.makeReport()
		// A power cut, or a process that was killed, may have left either undone.
		h.dropSecretsIfIdle()
		var summary record.Holding
		if h.spool.ledger.ReadPublicJSON(h.spool.summaryPath(h.Sweep.ID), &summary) != nil || summary.Revision != h.report.Revision {
			h.publish()
		}
		return nil
	})
	return h.report, err
}

// locked is called with mu held.
func (h *Holding) locked(do func() error) error {
	if h.journal == nil {
		h.journal = newJournal(h.spool.fsys, h.path(journalFile), h.Sweep.Size)
	}
	err := h.journal.locked(func() error {
		if h.gone() {
			return fs.ErrNotExist
		}
		return do()
	})
	if errors.Is(err, fs.ErrNotExist) && h.gone() {
		h.spool.forget(h)
		return noSweep(h.Sweep.ID)
	}
	return err
}

// gone reports whether the sweep has been cleaned, or even installed anew, since this process read its head.
func (h *Holding) gone() bool {
	var now head
	err := h.spool.ledger.ReadJSON(h.path(headFile), &now)
	return errors.Is(err, fs.ErrNotExist) || (err == nil && now.ID != h.ID)
}

func (h *Holding) makeReport() {
	t := h.journal.table
	h.report = record.Holding{
		Sweep:    h.Sweep,
		Account:  h.spool.sys.Account(h.spool.sys.UID),
		ID:       h.ID,
		Revision: h.journal.read,
		Counts:   maps.Clone(t.counts),
		Worked:   t.worked,
		Stops:    slices.Clone(t.stops),
		Stamp:    t.stamp,
		Released: t.released,
		Misfires: t.misfires,
		Offer:    t.offer,
		Outline:  t.outline(),
	}
	if info, err := h.spool.fsys.Lstat(h.journal.path); err == nil {
		h.report.Changed = info.ModTime()
	}
}

// publish writes the summary, which also wakes those who watch the spool. It is only a copy, so
// a disk that does not take it costs them no more than a delay.
func (h *Holding) publish() {
	summary := h.report
	stopped := 0
	for _, stop := range summary.Stops {
		stopped += len(stop.Jobs)
	}
	// The reason for a misfire, or that of a job which is leaving, may quote the command.
	if summary.Counts[record.Running]+summary.Counts[record.Leaving] > 0 || len(summary.Outline)+stopped > mostOutlined || summary.Misfires.Count > 0 {
		summary.Outline, summary.Stops, summary.Misfires = nil, nil, record.Misfires{}
	}
	_ = h.spool.ledger.WriteJSON(h.spool.summaryPath(h.Sweep.ID), summary, 0o644)
}

// dropSecretsIfIdle also drops the login environment, so that a retry sees a profile that was mended.
func (h *Holding) dropSecretsIfIdle() {
	if h.journal.counts.Unfinished() > 0 {
		return
	}
	names, _ := disk.Names(h.spool.fsys, h.dir)
	for _, name := range names {
		if name == secretsFile || strings.HasPrefix(name, loginPrefix) || strings.HasPrefix(name, disk.DraftPrefix) {
			_ = h.spool.fsys.Remove(h.path(name))
			_ = disk.Sync(h.spool.fsys, h.dir)
		}
	}
}

// Edit returns the holding as the edit has left it.
func (h *Holding) Edit(args wire.EditArgs) (record.Holding, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.locked(func() error { return h.edit(args) })
	return h.report, err
}

func (h *Holding) edit(args wire.EditArgs) error {
	if args.Pardon {
		// What was mended may be the profile.
		_ = h.spool.fsys.Remove(h.path(loginPrefix + h.spool.sys.Boot))
	}
	entry := h.journal.edit(args, &h.Sweep)
	if entry.Runs == nil && entry.Stops == nil && entry.Misfires == nil && entry.Offer == nil && !entry.Released {
		h.makeReport()
		return nil
	}
	if err := h.keepSecrets(args); err != nil {
		h.journal.forget()
		return err
	}
	if err := h.journal.append(entry); err != nil {
		return err
	}
	h.makeReport()
	h.dropSecretsIfIdle()
	h.publish()
	return nil
}

// keepSecrets makes sure that no job comes to wait here without its secrets.
func (h *Holding) keepSecrets(args wire.EditArgs) error {
	adds := slices.ContainsFunc(args.Changes, func(c wire.Change) bool { return c.Kind == wire.Receive || c.Kind == wire.Retry })
	switch {
	case !h.Sweep.Secrets || !adds || h.journal.counts.Unfinished() == 0:
		return nil
	case len(args.Secrets) > 0:
		return writeGob(h.spool.fsys, h.path(secretsFile), args.Secrets)
	case !disk.Exists(h.spool.fsys, h.path(secretsFile)):
		return errors.New("the jobs came without their secrets")
	}
	return nil
}

// Next is the job to start now, with its generation, if one waits and the sweep may start here.
func (h *Holding) Next() (next record.Run, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	look := func() error {
		if position := h.journal.next(); position >= 0 && !h.journal.misfires.Bar() {
			next.Span, next.Generation, found = record.At(position), h.journal.jobs[position].Generation, true
		}
		return nil
	}
	if h.journal != nil && h.journal.current() {
		_ = look()
	} else {
		_ = h.locked(look)
	}
	return next, found
}

// Jobs gives all that the host has of those within a span.
func (h *Holding) Jobs(within record.Span) (runs []record.Run, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err = h.locked(func() error {
		runs = h.journal.details(within)
		return nil
	})
	return runs, err
}

// Order is as it was installed.
func (h *Holding) Order() ([]byte, error) { return disk.ReadFile(h.spool.fsys, h.path(orderFile)) }

// List is as it was installed.
func (h *Holding) List() (wire.List, error) {
	list, err := readGob[wire.List](h.spool.fsys, h.path(listFile))
	if err == nil && len(list.Indexes) != h.Sweep.Size {
		err = fmt.Errorf("%s %w", h.path(listFile), ledger.ErrDamaged)
	}
	return list, err
}

// Template is as it was installed.
func (h *Holding) Template() (wire.Template, error) {
	return readGob[wire.Template](h.spool.fsys, h.path(templateFile))
}

// Secrets fails for a sweep that needs some once the host has no unfinished job of it.
func (h *Holding) Secrets() (map[string][]byte, error) {
	if !h.Sweep.Secrets {
		return nil, nil //nolint:nilnil // It is no failure.
	}
	return readGob[map[string][]byte](h.spool.fsys, h.path(secretsFile))
}

// Kept says where the things of an attempt's node go.
func (h *Holding) Kept(index int, token string) *record.Kept {
	dir := filepath.Join(h.Data, strconv.Itoa(index)+"-"+token[:8])
	kept := &record.Kept{Work: filepath.Join(dir, "work"), Log: filepath.Join(dir, "log"), Files: h.Data, End: h.EndPath(token)}
	if !h.Sweep.Gang() {
		kept.Login = h.path(loginPrefix + h.spool.sys.Boot)
	}
	return kept
}

// EndPath is the file with the final record of an attempt's node.
func (h *Holding) EndPath(token string) string {
	return filepath.Join(h.dir, endsFolder, token+".json")
}

// Gob, unlike JSON, keeps arguments and file names that are not UTF-8.
func writeGob(fsys disk.FS, path string, value any) error {
	var content bytes.Buffer
	if err := gob.NewEncoder(&content).Encode(value); err != nil {
		return err
	}
	return disk.ReplaceDurably(fsys, path, content.Bytes(), 0o600)
}

func readGob[T any](fsys disk.FS, path string) (value T, err error) {
	content, err := disk.ReadFile(fsys, path)
	if err == nil && gob.NewDecoder(bytes.NewReader(content)).Decode(&value) != nil {
		err = fmt.Errorf("%s %w", path, ledger.ErrDamaged)
	}
	return value, err
}
