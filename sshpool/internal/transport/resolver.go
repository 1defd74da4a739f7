package transport

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// sshQueries bounds the runs of ssh -G at one time.
const sshQueries = 8

// resolver learns what the ssh config says about a host from ssh -G, the one exact reader of it.
// That costs as much as a login, so hosts that the config cannot tell apart share an answer.
type resolver struct {
	log     *slog.Logger
	local   func() localAccount
	ssh     func() (string, error)
	queries gate
	locks   gates
	warned  sync.Once

	outlines sync.Map // Target.Config to *outline
}

func newResolver(log *slog.Logger) *resolver {
	return &resolver{
		log:     log,
		local:   sync.OnceValue(currentAccount),
		ssh:     sync.OnceValues(func() (string, error) { return exec.LookPath("ssh") }),
		queries: newGate(sshQueries),
	}
}

func (rs *resolver) resolve(ctx context.Context, t Target) (answer, error) {
	if t.Config == "none" && !t.OpenSSH {
		return defaultAnswer(t), nil
	}
	if _, err := rs.ssh(); err != nil {
		return rs.withoutSSH(ctx, t)
	}
	if t.OpenSSH { // It needs the host's own ControlPath, and its login costs far more anyway.
		a, _, err := rs.ask(ctx, t)
		return a, err
	}

	o, a, err := rs.outline(ctx, t)
	if a != nil || err != nil {
		return a, err
	}
	key, ok := o.shareKey(t)
	if !ok {
		a, _, err = rs.ask(ctx, t)
		return a, err
	}
	unlock, err := rs.locks.get(key, 1).enter(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if shared, ok := o.answers.Load(key); ok {
		return shared.(answer), nil
	}
	if a, _, err = rs.ask(ctx, t); err == nil {
		o.answers.Store(key, anonymous(a))
	}
	return a, err
}

// outline returns the outline of the target's config. If it had to ask ssh which files that
// consists of, it also returns the answer for the target.
func (rs *resolver) outline(ctx context.Context, t Target) (*outline, answer, error) {
	unlock, err := rs.locks.get(t.Config, 1).enter(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	if o, ok := rs.outlines.Load(t.Config); ok && o.(*outline).fresh() {
		return o.(*outline), nil, nil
	}
	a, files, err := rs.ask(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	o := readOutline(files)
	if key, ok := o.shareKey(t); ok {
		o.answers.Store(key, anonymous(a))
	}
	rs.outlines.Store(t.Config, o)
	return o, a, nil
}

// anonymous is an answer without the name of the host that it was given for.
func anonymous(a answer) answer {
	a = maps.Clone(a)
	delete(a, "host")
	delete(a, "hostname")
	delete(a, "controlpath")
	return a
}

// ask runs ssh -G, and also returns the files that ssh read.
func (rs *resolver) ask(ctx context.Context, t Target) (answer, []string, error) {
	leave, err := rs.queries.enter(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	ctx, cancel := context.WithTimeoutCause(ctx, t.Timeout, fmt.Errorf("ssh -G took more than %v", t.Timeout))
	defer cancel()

	rs.log.DebugContext(ctx, "reading the ssh config", "host", t.Name)
	ssh, _ := rs.ssh()
	var (
		files      []string
		complaints tail
	)
	argv := append(append([]string{ssh, "-G", "-v", "-T"}, targetArgs(t)...), "--", t.Hostname)
	c, err := startChild(argv, detached, func(line string) {
		if file, ok := strings.CutPrefix(line, "debug1: Reading configuration data "); ok {
			files = append(files, file)
		} else if !strings.HasPrefix(line, "debug") && !strings.HasPrefix(line, "OpenSSH_") {
			complaints.addLine(line)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	out, _ := io.ReadAll(c) // What is missing from it shows below.
	if stop() {
		c.spareOffspring() // A Match exec may have started a tunnel.
	}
	_ = c.Close()

	a := parseAnswer(string(out))
	switch {
	case ctx.Err() != nil:
		return nil, nil, context.Cause(ctx)
	case a["hostname"] == nil:
		return nil, nil, failf(StepConfig, "correct the ssh config, or set ssh.config: none", "ssh -G failed: %s", complaints.oneLine())
	}
	return a, files, nil
}

// withoutSSH serves a master that has no ssh, such as a container.
func (rs *resolver) withoutSSH(ctx context.Context, t Target) (answer, error) {
	const install = "install the OpenSSH client"
	switch {
	case t.OpenSSH:
		return nil, failf(StepConfig, install+", or set transport: builtin", "there is no ssh on the PATH")
	case t.Config != "":
		return nil, failf(StepConfig, install+", or set ssh.config: none", "there is no ssh on the PATH to read %s", t.Config)
	}
	rs.warned.Do(func() {
		if config := filepath.Join(rs.local().home, ".ssh", "config"); stampOf(config).size > 0 {
			rs.log.WarnContext(ctx, "there is no ssh on the PATH, so the ssh config is not read", "config", config)
		}
	})
	return defaultAnswer(t), nil
}
