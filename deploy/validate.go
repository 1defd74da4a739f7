package deploy

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Names and tags are written to claims that every account reads, so they stay small.
const (
	maxText = 256
	maxTags = 32
)

// setByPool lists the variables that tell a worker about its node.
var setByPool = strings.Fields(`CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER POOL_NODE_ID POOL_HOST POOL_ADDR
	POOL_PORT POOL_OWNER POOL_WORKER POOL_PREEMPTIBLE POOL_MASTER POOL_CPU POOL_MEMORY_MB POOL_SCRATCH_MB
	POOL_GPUS POOL_WORK_DIR POOL_SCRATCH_DIR POOL_SECRETS_DIR POOL_ORDINAL POOL_RANK POOL_SIZE POOL_PEERS
	POOL_LEADER POOL_LEADER_PORT`)

// Validate reports everything that is wrong with the description, one joined error for
// each problem, and each in the form "config key: cause". It reads no file.
func (w Worker) Validate() error {
	var p problems
	w.checkCommand(&p)
	w.checkTexts(&p)
	w.checkShipment(&p)
	w.checkNetwork(&p)
	w.checkLife(&p)
	if err := w.Request.Validate(); err != nil {
		p.add("request", "%v", err)
	}
	if w.Leader != nil && w.Leader.Leader != nil {
		p.add("leader", "a leader cannot have a leader of its own")
	} else if w.Leader != nil {
		if w.Leader.Name == "" || w.Leader.Name == w.Name {
			p.add("leader", "a leader needs a name of its own")
		}
		if err := w.Leader.Validate(); err != nil {
			p.add("leader", "%v", err)
		}
	}
	return errors.Join(p...)
}

type problems []error

func (p *problems) add(key, format string, args ...any) {
	*p = append(*p, fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
}

func (w Worker) checkCommand(p *problems) {
	if len(w.Programs) == 0 && (len(w.Command) == 0 || w.Command[0] == "") {
		p.add("command", "there is nothing to run")
	}
	if strings.ContainsRune(strings.Join(w.Command, ""), 0) {
		p.add("command", "an argument cannot hold a NUL byte")
	}
	for _, platform := range slices.Sorted(maps.Keys(w.Programs)) {
		if platform != "linux/amd64" && platform != "linux/arm64" {
			p.add("programs", "hosts are linux/amd64 or linux/arm64, not %q", platform)
		}
	}
	if w.Activate != "" && w.NoLoginShell {
		p.add("activate", "it runs in the login shell, which login_shell turns off")
	}
	for i, step := range w.Setup {
		if len(step.Command) == 0 {
			p.add("setup", "step %d has no command", i+1)
		}
	}
}

func (w Worker) checkTexts(p *problems) {
	if !oneLine(w.Name) {
		p.add("name", "%q is not one line of at most %d bytes", w.Name, maxText)
	}
	for _, key := range slices.Sorted(maps.Keys(w.Env)) {
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.ContainsRune(w.Env[key], 0) {
			p.add("env", "%q cannot be set in an environment", key)
		} else if slices.Contains(setByPool, key) {
			p.add("env", "%s is set by pool", key)
		}
	}
	if len(w.Tags) > maxTags {
		p.add("tags", "%d tags are more than the limit of %d", len(w.Tags), maxTags)
	}
	for _, key := range slices.Sorted(maps.Keys(w.Tags)) {
		if key == "" || !oneLine(key) || !oneLine(w.Tags[key]) {
			p.add("tags", "the key and value of %q must each be one line of at most %d bytes", key, maxText)
		}
	}
}

func oneLine(s string) bool {
	return len(s) <= maxText && utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func (w Worker) checkShipment(p *problems) {
	for _, f := range w.Files {
		if f.Path == "" {
			p.add("files", "an entry has no path")
		}
		if f.Dest != "" && !filepath.IsLocal(f.Dest) {
			p.add("files", "dest %q is outside the work folder", f.Dest)
		}
	}
	seen := map[string]bool{}
	for _, s := range w.Secrets {
		switch {
		case !filepath.IsLocal(s.Name) || s.Name == "." || strings.ContainsAny(s.Name, "/\x00"):
			p.add("secrets", "%q is not a plain file name", s.Name)
		case seen[s.Name]:
			p.add("secrets", "%q is given twice", s.Name)
		case (s.File == "") == (s.Env == ""):
			p.add("secrets", "%q needs either a file or an env", s.Name)
		}
		seen[s.Name] = true
	}
}

func (w Worker) checkNetwork(p *problems) {
	if _, _, err := net.SplitHostPort(w.Master); w.Tunnel && err != nil {
		p.add("tunnel", "it needs master as host:port, not %q", w.Master)
	}
	if w.Port < AutoPort || w.Port > 65535 {
		p.add("port", "%d is not a port", w.Port)
	}
	if w.Ready.Port && w.Port == 0 {
		p.add("ready", "waiting for the port needs a port: set port to auto or a number")
	}
	if _, err := regexp.Compile(w.Ready.Log); err != nil {
		p.add("ready", "%v", err)
	}
}

func (w Worker) checkLife(p *problems) {
	if w.Restart != RestartNever && w.Restart != RestartOnFailure && w.Restart != RestartAlways {
		p.add("restart", "%q is neither on-failure nor always", string(w.Restart))
	}
	if w.MaxRestarts < 0 {
		p.add("max_restarts", "it cannot be negative")
	}
	if w.ReadyTimeout < 0 {
		p.add("ready_timeout", "it cannot be negative")
	}
	if w.Time < 0 {
		p.add("time", "it cannot be negative")
	}
	if w.Grace < 0 && w.Grace != NoGrace {
		p.add("grace", "it cannot be negative")
	}
	if w.Lease != 0 && w.Lease != NoLease && w.Lease < time.Second {
		p.add("lease", "it must be at least a second, or none")
	}
}
