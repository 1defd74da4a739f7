//go:build linux

package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/disk"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/login"
	"github.com/pool/pool/sshpool/internal/agent/probe"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

const (
	slowProfile = 5 * time.Second
	lowDisk     = 100 << 20
)

func (s *server) examine(ctx context.Context, args wire.ExamineArgs) (wire.Examination, error) {
	var changes []string
	var unfixed wire.Finding
	if args.Fix {
		changes, unfixed = s.boot().Fix(ctx)
	}
	undeclared := probe.NewMachine(s.sys, wire.Site{DetectGPUs: true, ScratchDir: s.site().ScratchDir}, s.ledger)
	undeclared.Refresh(wire.LookArgs{GPUWait: wire.GPUStudy})
	// How a logout goes depends on whether this could make a scope.
	container := s.systemd.ExamineContainer()
	found := wire.Examination{
		Changes:   changes,
		Detected:  undeclared.Capacity(nil),
		Folders:   s.examineFolders(ctx),
		Profile:   s.examineProfile(),
		Container: container,
		Logout:    s.withTickets(s.systemd.ExamineLogout()),
		Reboot:    cmp.Or(unfixed, s.boot().Examine()),
		Sharing:   s.examineSharing(),
	}
	found.Clock = time.Now()
	return found, nil
}

// withTickets adds to a sound logout what the end of a login takes from its nodes.
func (s *server) withTickets(logout wire.Finding) wire.Finding {
	if logout.Problem != "" || s.sys.Getenv("KRB5CCNAME") == "" {
		return logout
	}
	return wire.Finding{
		Problem: "the login has Kerberos tickets, which end with it or expire; nodes then lose whatever needs them, such as a home on NFS",
		Fix:     "keep what a long node needs on a local disk, or give it tickets of its own with k5start or krenew",
		Minor:   true,
	}
}

func (s *server) examineFolders(ctx context.Context) wire.Finding {
	if trouble := s.snapshot(ctx).Trouble; trouble != "" {
		return wire.Finding{Problem: trouble, Fix: "ask that account's user to end the process or remove the file"}
	}
	folders := []struct{ key, dir string }{{"state_dir", s.ledger.Dir}, {"data_dir", s.data()}, {"scratch_dir", s.scratch()}}
	for _, folder := range folders {
		trial := filepath.Join(folder.dir, fmt.Sprintf(".trial-%d", s.sys.Self.PID))
		err := disk.WriteFile(s.sys.Disk, trial, []byte("\n"), 0o600)
		_ = s.sys.Disk.Remove(trial)
		fix := "free some room there, or set " + folder.key + " to another disk"
		if err != nil {
			return wire.Finding{Problem: err.Error(), Fix: fix}
		}
		if used, size := disk.Use(s.sys.Disk, folder.dir); size-used < lowDisk {
			return wire.Finding{Problem: fmt.Sprintf("%s has only %s free", folder.dir, admit.Size(size-used)), Fix: fix, Minor: true}
		}
	}
	return wire.Finding{Detail: s.ledger.Dir}
}

func (s *server) examineProfile() wire.Finding {
	fix := "mend the profile, or set login_shell: false on the workers"
	began := time.Now()
	cmd := s.sys.Agent(login.TryCommand)
	cmd.Output = proc.Merged
	trial, err := s.sys.Launcher.Start(cmd)
	if err != nil {
		return wire.Finding{Problem: err.Error(), Fix: fix}
	}
	defer trial.Stdout.Close()
	complaint, _ := io.ReadAll(trial.Stdout)
	<-trial.Done
	took := time.Since(began).Round(time.Millisecond)
	switch {
	case trial.Code != 0:
		return wire.Finding{Problem: strings.TrimSpace(string(complaint)), Fix: fix}
	case took > slowProfile:
		return wire.Finding{Problem: fmt.Sprintf("the profile takes %v, and so does every start", took), Fix: fix, Minor: true}
	}
	return wire.Finding{Detail: fmt.Sprintf("%s, %v", s.sys.Getenv("SHELL"), took)}
}

// examineSharing looks for reasons why another person's master would not see this ledger.
func (s *server) examineSharing() wire.Finding {
	dir := s.site().StateDir
	agree := "agree on one state_dir that every account can write to, and move the bulk with data_dir"
	if ours, theirs := mountOf("self", dir), mountOf("1", dir); theirs != "" && ours != theirs {
		return wire.Finding{Problem: dir + " is a private mount of this login, so other logins may see another folder there", Fix: agree}
	}
	if filepath.Clean(dir) != wire.DefaultStateDir {
		if claims := ledger.At(s.sys, wire.DefaultStateDir).Read().Claims; len(claims) > 0 {
			return wire.Finding{
				Problem: fmt.Sprintf("account %s has nodes in %s, which this state_dir does not see", claims[0].Account, wire.DefaultStateDir),
				Fix:     "remove state_dir from the config; data_dir moves the bulk without splitting the ledger",
			}
		}
	}
	if info, err := s.sys.Disk.Stat(dir); err == nil && info.Mode()&(fs.ModeSticky|0o007) != fs.ModeSticky|0o007 && info.Mode()&0o070 != 0o070 {
		return wire.Finding{Problem: "other accounts cannot keep their claims in " + dir + ", so they would not be counted", Fix: agree, Minor: true}
	}
	if filepath.Clean(dir) != wire.DefaultStateDir {
		return wire.Finding{Problem: "masters that keep the default state_dir do not see " + dir, Fix: "make sure that everyone's config sets the same state_dir", Minor: true}
	}
	return wire.Finding{Detail: "every account's masters see " + dir}
}

// mountOf names the device and folder that a process sees at a path.
func mountOf(pid, path string) (source string) {
	mounts, _ := os.ReadFile("/proc/" + pid + "/mountinfo")
	longest := -1
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		if len(fields) < 5 {
			continue
		}
		if rest, err := filepath.Rel(fields[4], path); err == nil && filepath.IsLocal(rest) && len(fields[4]) >= longest {
			longest, source = len(fields[4]), fields[2]+filepath.Join(fields[3], rest)
		}
	}
	return source
}
