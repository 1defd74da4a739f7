//go:build linux

package server

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// declaration is the host as the master's inventory has it. It is replaced whole, and never changed.
type declaration struct {
	// version is zero for the one that the connection was opened with.
	version uint64
	site    wire.Site
	// data and scratch are the account's folders.
	data, scratch string
	machine       *probe.Machine
}

func (s *server) site() wire.Site { return s.declared.Load().site }

func (s *server) data() string { return s.declared.Load().data }

func (s *server) scratch() string { return s.declared.Load().scratch }

func (s *server) machine() *probe.Machine { return s.declared.Load().machine }

// redeclare keeps the folders that it had if the new ones cannot be used, and takes the rest all the same.
func (s *server) redeclare(ctx context.Context, args wire.DeclareArgs) (wire.DeclareReply, error) {
	var reply wire.DeclareReply
	s.declaring.Lock()
	defer s.declaring.Unlock()
	if before := s.declared.Load(); args.Version > before.version {
		site := args.Site
		site.StateDir = before.site.StateDir
		next, err := s.makeFolders(site)
		if err != nil {
			reply.Trouble = err.Error()
			site.DataDir, site.ScratchDir = before.site.DataDir, before.site.ScratchDir
			next = s.declarationOf(site, before.data, before.scratch)
		}
		next.version = args.Version
		s.declared.Store(next)
	}
	reply.Snapshot = s.snapshot(ctx)
	return reply, nil
}

// makeFolders is for a site whose StateDir is the ledger's.
func (s *server) makeFolders(site wire.Site) (*declaration, error) {
	site.DataDir = cmp.Or(s.expandHome(site.DataDir), site.StateDir)
	site.ScratchDir = cmp.Or(s.expandHome(site.ScratchDir), site.DataDir)
	data, err := ledger.OwnFolder(s.sys, site.DataDir)
	if err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	scratch, err := ledger.OwnFolder(s.sys, site.ScratchDir)
	if err != nil {
		return nil, fmt.Errorf("scratch_dir: %w", err)
	}
	return s.declarationOf(site, data, scratch), nil
}

// declarationOf adds to a site what only the host knows.
func (s *server) declarationOf(site wire.Site, data, scratch string) *declaration {
	if fields := strings.Fields(s.sys.Getenv("SSH_CONNECTION")); site.Address == "" && len(fields) == 4 {
		site.Address = probe.Address(site, fields[2])
	}
	site.AdminUIDs, site.UnknownAdmins = nil, nil
	for _, name := range site.Admins {
		// A lab's admin need not have an account on every host.
		if uid, found := s.sys.UIDOf(name); found {
			site.AdminUIDs = append(site.AdminUIDs, uid)
		} else {
			site.UnknownAdmins = append(site.UnknownAdmins, name)
		}
	}
	return &declaration{site: site, data: data, scratch: scratch, machine: probe.NewMachine(s.sys, site, s.ledger)}
}

func (s *server) expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(s.sys.Getenv("HOME"), path[1:])
	}
	return path
}
