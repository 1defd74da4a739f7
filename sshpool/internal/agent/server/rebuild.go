//go:build linux

package server

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

const (
	// tokenPrefix is how much of the token is in the names of a node's folders. It keeps hosts
	// apart that share a data_dir.
	tokenPrefix = 8
	// unknownBoot is that of a record which was made up from a node's folders alone.
	unknownBoot = ""

	damaged = "its record was damaged or missing"
)

func (s *server) foldersOf(claim record.Claim) record.Folders {
	name := fmt.Sprintf("%d-%s", claim.Process.PID, claim.Token[:tokenPrefix])
	return record.Folders{
		Work:    filepath.Join(s.data(), workFolder, name),
		Log:     filepath.Join(s.data(), logsFolder, name),
		Secrets: filepath.Join(s.data(), secretsFolder, name),
		Scratch: filepath.Join(s.scratch(), scratchFolder, name),
	}
}

// pidsByFolder gives the pid of each node that has a folder, by the prefix of its token.
func (s *server) pidsByFolder() map[string]int {
	pids := map[string]int{}
	for _, kind := range []string{workFolder, logsFolder, secretsFolder} {
		names, _ := disk.Names(s.sys.Disk, filepath.Join(s.data(), kind))
		for _, name := range names {
			digits, prefix, _ := strings.Cut(name, "-")
			pids[prefix], _ = strconv.Atoi(digits)
		}
	}
	return pids
}

// tokenByFolder finds the token of a node whose id is lost, or returns nothing.
func (s *server) tokenByFolder(pid int) string {
	pids := s.pidsByFolder()
	tokens, _ := s.ledger.Tokens()
	for _, token := range tokens {
		if pid > 0 && pids[token[:tokenPrefix]] == pid {
			return token
		}
	}
	return ""
}

// nodeTokens leaves out the tokens that were spent and never had a node.
func (s *server) nodeTokens() ([]string, error) {
	pidsByFolder := sync.OnceValue(s.pidsByFolder)
	tokens, err := s.ledger.Tokens()
	return slices.DeleteFunc(tokens, func(token string) bool {
		_, err := s.sys.Disk.Lstat(filepath.Join(s.ledger.NodeDir(token), ledger.RecordFile))
		return errors.Is(err, fs.ErrNotExist) && pidsByFolder()[token[:tokenPrefix]] == 0
	}), err
}

// anyRecord reads a token's record, or else rebuilds it.
func (s *server) anyRecord(token string) (rec record.Record, rebuilt bool, err error) {
	if rec, err = s.ledger.Record(token); err == nil {
		return rec, false, nil
	}
	rec, err = s.rebuildRecord(token, err)
	return rec, true, err
}

// rebuildRecord makes up a record for a node whose own is damaged or missing, so that its folders can
// be reached. The error is an fs.ErrNotExist if nothing shows that the token had a node.
func (s *server) rebuildRecord(token string, unreadable error) (record.Record, error) {
	isDamaged := errors.Is(unreadable, ledger.ErrDamaged)
	if !isDamaged && !errors.Is(unreadable, fs.ErrNotExist) {
		return record.Record{}, unreadable
	}
	claim, boot, err := s.ledger.LastClaim(token)
	if err != nil || !claim.Committed() {
		claim = record.Claim{Token: token, Phase: record.Held, Ordinal: record.NoOrdinal}
		claim.Process.PID = s.pidsByFolder()[token[:tokenPrefix]]
		if claim.Process.PID == 0 && isDamaged {
			claim.Process.PID = s.ledger.IDOf(token)
		}
		if info, err := s.sys.Disk.Lstat(s.foldersOf(claim).Work); err == nil {
			claim.Started = info.ModTime()
		} else {
			claim.Started = time.Now()
		}
	}
	if claim.Process.PID == 0 {
		return record.Record{}, fs.ErrNotExist
	}
	folders := s.foldersOf(claim)
	return record.Record{Boot: boot, Claim: claim, Folders: folders, Workdir: folders.Work}, nil
}
