package sshpool

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool/internal/config"
)

// Validate reports everything that is wrong with the config, as a [*ConfigError] whose
// problems name the keys of a config file. It reads no file and dials no host.
func (c Config) Validate() error {
	var problems []string
	under := func(prefix string) configBlame {
		return func(problem string) { problems = append(problems, prefix+problem) }
	}
	top := under("")
	c.checkConfigSettings(top)
	c.SSH.checkConfig(under("ssh."))
	Host{StateDir: c.StateDir, DataDir: c.DataDir, ScratchDir: c.ScratchDir}.checkConfigDirs(top)
	if len(c.Hosts) == 0 {
		top("hosts: there are none; list them in the config file, or name them with -H")
	} else if len(c.Hosts) > config.MaxHosts {
		top.addf("hosts", "there are more than the limit of %d", config.MaxHosts)
	}
	seen := make(map[string]bool, len(c.Hosts))
	for i, h := range c.Hosts {
		label := h.Name
		if config.CheckName(h.Name) != nil {
			label = "#" + strconv.Itoa(i+1)
		} else if seen[h.Name] {
			top.addf("hosts", "%s is listed twice", h.Name)
		}
		seen[h.Name] = true
		h.checkConfig(under("hosts." + label + "."))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Workers)) {
		w := c.Workers[name]
		if w.Name == "" {
			w.Name = name
		}
		for _, problem := range config.Split(w.Validate()) {
			under("workers." + name + ".")(problem)
		}
	}
	if len(problems) > 0 {
		return &ConfigError{Problems: problems}
	}
	return nil
}

// configBlame takes a problem in the form "key: cause". Through it the same checks serve
// Validate, and LoadConfig, which knows each key's line.
type configBlame func(problem string)

func (b configBlame) addf(key, format string, args ...any) {
	b(key + ": " + fmt.Sprintf(format, args...))
}

// ifSet checks a text that may be left empty.
func (b configBlame) ifSet(key, text string, check func(string) error) {
	if text == "" {
		return
	}
	if err := check(text); err != nil {
		b.addf(key, "%v", err)
	}
}

func (c Config) checkConfigSettings(blame configBlame) {
	blame.ifSet("owner", c.Owner, config.CheckLine)
	if !slices.Contains([]Placement{"", Pack, Spread, Ordered}, c.Placement) {
		blame.addf("placement", "%q is not one of pack, spread, ordered", string(c.Placement))
	}
}

func (s SSH) checkConfig(blame configBlame) {
	blame.ifSet("user", s.User, config.CheckUser)
	if s.Port < 0 || s.Port > 65535 {
		blame.addf("port", "%d is not a port from 1 to 65535", s.Port)
	}
	if s.Timeout < 0 {
		blame("timeout: it cannot be negative")
	}
	if !slices.Contains([]Transport{"", Builtin, OpenSSH}, s.Transport) {
		blame.addf("transport", "%q is not one of builtin, openssh", string(s.Transport))
	}
}

func (h Host) checkConfig(blame configBlame) {
	if err := config.CheckName(h.Name); err != nil {
		blame.addf("name", "%v", err)
	} else if h.Hostname == "" {
		blame.ifSet("name", h.Name, config.CheckHostname)
	}
	blame.ifSet("hostname", h.Hostname, config.CheckHostname)
	blame.ifSet("address", h.Address, config.CheckHostname)
	SSH{User: h.User, Port: h.Port, Transport: h.Transport}.checkConfig(blame)
	h.checkConfigCapacity(blame)
	h.checkConfigDirs(blame)
	h.checkConfigCommands(blame)
}

func (h Host) checkConfigCapacity(blame configBlame) {
	if h.CPU < 0 && h.CPU != Cores {
		blame("cpu: it cannot be negative")
	}
	if h.Memory < 0 {
		blame("memory: it cannot be negative")
	}
	if h.Scratch < 0 {
		blame("scratch: it cannot be negative")
	}
	for _, err := range config.CheckGPUs(h.GPUs) {
		blame.addf("gpus", "%v", err)
	}
	for _, key := range slices.Sorted(maps.Keys(h.Labels)) {
		if key == "" || strings.Contains(key, "=") {
			blame("labels: a key cannot be empty or hold '='")
		}
		blame.ifSet("labels", key, config.CheckLine)
		blame.ifSet("labels", h.Labels[key], config.CheckLine)
	}
}

func (h Host) checkConfigDirs(blame configBlame) {
	blame.ifSet("state_dir", h.StateDir, config.CheckDir)
	blame.ifSet("data_dir", h.DataDir, config.CheckDir)
	blame.ifSet("scratch_dir", h.ScratchDir, config.CheckDir)
}

func (h Host) checkConfigCommands(blame configBlame) {
	hasNUL := func(arg string) bool { return strings.ContainsRune(arg, 0) }
	if slices.ContainsFunc(h.ExtraArgs, hasNUL) {
		blame("extra_args: an argument cannot hold a NUL byte")
	}
	if slices.ContainsFunc(h.Wake, hasNUL) {
		blame("wake: an argument cannot hold a NUL byte")
	}
	if len(h.Wake) > 0 && h.Wake[0] == "" {
		blame("wake: there is nothing to run")
	}
	if len(h.Env) > 0 {
		// A host's env reaches workers, so it is held to the rules for theirs.
		for _, problem := range config.Split(deploy.Worker{Command: []string{"true"}, Env: h.Env}.Validate()) {
			blame(problem)
		}
	}
}
