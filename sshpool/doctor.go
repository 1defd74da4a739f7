package sshpool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Diagnosis is the checks of one host, in the order in which each needs the one before.
type Diagnosis struct {
	Host   string  `json:"host"`
	Checks []Check `json:"checks"`
	// Changes says what [Pool.Fix] has changed on the host, in a sentence each.
	Changes []string `json:"changes"`
}

// Check is one step of a Diagnosis.
type Check struct {
	// Name is one of: ssh config, name, connection, host key, login, agent, state folder,
	// login profile, capacity, clock, logout, sharing, container, reboot.
	Name   string      `json:"name"`
	Result CheckResult `json:"result"`
	// Detail is what was found. Fix is what to do about a warning or a failure.
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

// CheckResult is how a check came out.
type CheckResult string

// The results of a check.
const (
	CheckOK CheckResult = "ok"
	// CheckWarning may be what the user wants, and does not keep nodes from running.
	CheckWarning CheckResult = "warning"
	CheckFailed  CheckResult = "failed"
	// CheckSkipped could not be made, as an earlier one failed.
	CheckSkipped CheckResult = "skipped"
)

const (
	checkAgent     = "agent"
	checkFolders   = "state folder"
	checkProfile   = "login profile"
	checkCapacity  = "capacity"
	checkClock     = "clock"
	checkLogout    = "logout"
	checkSharing   = "sharing"
	checkContainer = "container"
	checkReboot    = "reboot"
)

const mostSkew = time.Minute

func checkNames() []string {
	return []string{
		string(transport.StepConfig), string(transport.StepName), string(transport.StepConnect), string(transport.StepHostKey),
		string(transport.StepLogin), checkAgent, checkFolders, checkProfile, checkCapacity, checkClock, checkLogout, checkSharing,
		checkContainer, checkReboot,
	}
}

// Doctor checks the named hosts, or all. What it finds is no error.
func (p *Pool) Doctor(ctx context.Context, hosts ...string) ([]Diagnosis, error) {
	return p.diagnose(ctx, hosts, wire.ExamineArgs{})
}

// Fix is [Pool.Doctor], after it has turned on linger for the account and installed a systemd unit in its
// home that resumes waiting jobs at boot. Nothing else in this package changes an account for good, and
// [Pool.Clean] with All undoes it. What it cannot do shows in the check named reboot.
func (p *Pool) Fix(ctx context.Context, hosts ...string) ([]Diagnosis, error) {
	return p.diagnose(ctx, hosts, wire.ExamineArgs{Fix: true})
}

func (p *Pool) diagnose(ctx context.Context, hosts []string, args wire.ExamineArgs) ([]Diagnosis, error) {
	checked, err := p.hosts(hosts)
	if err != nil {
		return nil, err
	}
	diagnoses := make([]Diagnosis, len(checked))
	fleet.Each(checked, func(i int, host *fleet.Host) error {
		found, err := host.Examine(ctx, args)
		diagnoses[i] = Diagnosis{Host: host.Name(), Changes: append([]string{}, found.Changes...)}
		if err != nil {
			diagnoses[i].Checks = failedAt(remote.Cause(err))
		} else {
			diagnoses[i].Checks = checksOf(host, found)
		}
		return nil
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return diagnoses, nil
}

func checksOf(host *fleet.Host, found wire.Examination) []Check {
	shot := host.State().Snapshot
	findings := map[string]wire.Finding{
		string(transport.StepConnect): {Detail: "reached at " + shot.Addr},
		string(transport.StepLogin):   {Detail: fmt.Sprintf("uid %d", shot.UID)},
		checkAgent:                    {Detail: shot.Platform},
		checkFolders:                  found.Folders,
		checkProfile:                  found.Profile,
		checkCapacity:                 compareCapacity(host.Entry().Site, found.Detected, shot),
		checkClock:                    compareClock(time.Until(found.Clock)),
		checkLogout:                   found.Logout,
		checkContainer:                found.Container,
		checkReboot:                   found.Reboot,
		checkSharing:                  withAdmins(found.Sharing, shot),
	}
	checks := make([]Check, len(checkNames()))
	for i, name := range checkNames() {
		switch f := findings[name]; {
		case f.Problem == "":
			checks[i] = Check{Name: name, Result: CheckOK, Detail: f.Detail}
		case f.Minor:
			checks[i] = Check{Name: name, Result: CheckWarning, Detail: f.Problem, Fix: f.Fix}
		default:
			checks[i] = Check{Name: name, Result: CheckFailed, Detail: f.Problem, Fix: f.Fix}
		}
	}
	return checks
}

// failedAt passes the steps before the one that failed, and skips those after.
func failedAt(err error) []Check {
	failed := Check{Name: checkAgent, Result: CheckFailed, Detail: err.Error(), Fix: "see whether a plain ssh to the host can run a command"}
	if dial, ok := errors.AsType[*transport.Error](err); ok {
		failed.Detail = dial.Err.Error()
		if dial.Step != transport.StepSession {
			failed.Name = string(dial.Step)
		}
		if dial.Fix != "" {
			failed.Fix = dial.Fix
		}
	} else if at := strings.LastIndex(failed.Detail, "; "); at >= 0 {
		// These errors end in their advice.
		failed.Detail, failed.Fix = failed.Detail[:at], failed.Detail[at+2:]
	}
	if remote.IsAnswer(err) {
		failed.Name = checkFolders
	}
	var checks []Check
	result := CheckOK
	for _, name := range checkNames() {
		if name == failed.Name {
			checks, result = append(checks, failed), CheckSkipped
		} else {
			checks = append(checks, Check{Name: name, Result: result})
		}
	}
	return checks
}

func compareCapacity(declared wire.Site, has admit.Capacity, shot *wire.Snapshot) wire.Finding {
	var excess []string
	if declared.CPU > has.CPU {
		excess = append(excess, fmt.Sprintf("%d CPUs are declared, and it has %d", declared.CPU, has.CPU))
	}
	// The kernel keeps a few percent of what is on the box.
	if declared.Memory > has.Memory+has.Memory/16 {
		excess = append(excess, fmt.Sprintf("%s of memory are declared, and it has %s", admit.Size(declared.Memory), admit.Size(has.Memory)))
	}
	if declared.Scratch > shot.DiskCapacity {
		excess = append(excess, fmt.Sprintf("%s of scratch are declared, and its disk has %s", admit.Size(declared.Scratch), admit.Size(shot.DiskCapacity)))
	}
	missing, withheld := compareCards(declared, has)
	excess = append(excess, missing...)
	switch {
	case has.CardsUnknown != "" && (declared.DetectGPUs || len(declared.GPUs) > 0):
		return wire.Finding{Problem: has.CardsUnknown, Fix: "have the driver mended (after an upgrade, a reboot does it), or declare gpus: 0"}
	case len(withheld) > 0:
		return wire.Finding{
			Problem: strings.Join(append(withheld, excess...), "; "),
			Fix:     "have an admin see to it (a lost card, or one that requires a reset, may need a reboot), or list only the other cards under gpus",
			Minor:   true,
		}
	case len(excess) > 0:
		return wire.Finding{Problem: strings.Join(excess, "; "), Fix: "lower it in the config, or leave it out to have it detected", Minor: true}
	}
	return wire.Finding{Detail: fmt.Sprintf("%d CPUs, %s, %s", has.CPU, admit.Size(has.Memory), cardsFound(declared, has))}
}

// withAdmins tells of a misspelt admin, who would otherwise just be none.
func withAdmins(sharing wire.Finding, shot *wire.Snapshot) wire.Finding {
	if len(shot.UnknownAdmins) == 0 {
		return sharing
	}
	problem := "policy.admins names " + strings.Join(shot.UnknownAdmins, ", ") + ", and the host has no such account"
	return wire.Finding{
		Problem: strings.TrimPrefix(sharing.Problem+"; "+problem, "; "),
		Fix:     strings.TrimPrefix(sharing.Fix+"; name the admins as they log in to the hosts", "; "),
		Minor:   sharing.Minor || sharing.Problem == "",
	}
}

func compareClock(ahead time.Duration) wire.Finding {
	if ahead.Abs() <= mostSkew {
		return wire.Finding{Detail: "agrees with this machine's"}
	}
	return wire.Finding{
		Problem: fmt.Sprintf("it differs from this machine's by %v; leases do not depend on it, but the times in listings do", ahead.Abs().Round(time.Second)),
		Fix:     "have time synchronisation turned on, there or here", Minor: true,
	}
}
