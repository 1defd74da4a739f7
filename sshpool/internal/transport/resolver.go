package transport

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// sshQueries bounds the runs of ssh -G at one time.
const sshQueries = 8

// resolver learns what the ssh config says about a host from ssh -G, the one exact reader of it.
// That costs as much as a login, so hosts that differ only in HostName, Port and User share an answer.
type resolver struct {
	log     *slog.Logger
	local   func() localAccount
	ssh     func() (string, error)
	queries gate
	locks   gates
	warned  sync.Once

	outlines sync.Map // Destination.Config to *outline
}

func newResolver(log *slog.Logger) *resolver {
	return &resolver{
		log:     log,
		local:   sync.OnceValue(currentAccount),
		ssh:     sync.OnceValues(func() (string, error) { return exec.LookPath("ssh") }),
		queries: newGate(sshQueries),
	}
}

func (rs *resolver) resolve(ctx context.Context, t Destination) (answer, error) {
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
	return rs.share(ctx, t)
}

// share asks ssh only if no destination that it was asked about before has the same key.
func (rs *resolver) share(ctx context.Context, t Destination) (answer, error) {
	o, a, err := rs.outline(ctx, t)
	if a != nil || err != nil {
		return a, err
	}
	r, ok := o.read(t)
	if !ok {
		a, _, err = rs.ask(ctx, t)
		return a, err
	}
	unlock, err := rs.locks.get(r.key, 1).enter(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// ssh refuses a host that is its own bastion, which only it can tell for certain.
	if shared, ok := o.answers.Load(r.key); ok && !strings.Contains(shared.(answer).one("proxyjump"), r.hostname) {
		return r.adapt(shared.(answer)), nil
	}
	if a, _, err = rs.ask(ctx, t); err != nil {
		return nil, err
	}
	return o.keep(t, a), nil
}

// outline returns the outline of the destination's config. If it had to ask ssh which files that
// consists of, it also returns the answer for the destination.
func (rs *resolver) outline(ctx context.Context, t Destination) (*outline, answer, error) {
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
	a = o.keep(t, a)
	rs.outlines.Store(t.Config, o)
	return o, a, nil
}

// ask runs ssh -G, and also returns the files that ssh read.
func (rs *resolver) ask(ctx context.Context, t Destination) (answer, *filesRead, error) {
	leave, err := rs.queries.enter(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	ctx, cancel := context.WithTimeoutCause(ctx, t.Timeout, fmt.Errorf("ssh -G took more than %v", t.Timeout))
	defer cancel()

	rs.log.DebugContext(ctx, "reading the ssh config", "host", t.Name)
	ssh, _ := rs.ssh()
	files := &filesRead{includes: map[string][]string{}}
	var complaints tail
	argv := append(append([]string{ssh, "-G", "-vvv", "-T"}, targetArgs(t)...), "--", t.Hostname)
	c, err := startChild(argv, detached, func(line string) {
		if strings.HasPrefix(line, "debug") {
			files.hear(line)
		} else if !strings.HasPrefix(line, "OpenSSH_") {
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
func (rs *resolver) withoutSSH(ctx context.Context, t Destination) (answer, error) {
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
