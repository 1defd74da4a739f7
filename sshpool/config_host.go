package sshpool

import (
	"cmp"

	"github.com/pool/pool/sshpool/internal/config"
)

func readConfigHosts(section config.Field, defaults Host) []Host {
	var hosts []Host
	for name, entry := range section.Hosts() {
		h := Host{Name: name}
		for key, f := range entry.Keys(config.HostKeys) {
			h.readConfigKey(key, f)
		}
		// A bad default is reported once at the top level, and not for each host.
		h.checkConfig(entry.Blame)
		h.StateDir = cmp.Or(h.StateDir, defaults.StateDir)
		h.DataDir = cmp.Or(h.DataDir, defaults.DataDir)
		h.ScratchDir = cmp.Or(h.ScratchDir, defaults.ScratchDir)
		hosts = append(hosts, h)
	}
	return hosts
}

func (h *Host) readConfigKey(key string, f config.Field) {
	switch key {
	case "hostname":
		h.Hostname = f.Hostname()
	case "port":
		h.Port = f.Port()
	case "user":
		h.User = f.Text()
	case "key_file":
		h.KeyFile = f.LocalPath()
	case "transport":
		h.Transport = Transport(f.Choice(string(Builtin), string(OpenSSH)))
	case "address":
		h.Address = f.Hostname()
	case "cpu":
		if h.CPU = Cores; !f.Is("cores") {
			h.CPU = f.Positive("leave it out to detect it, or set enabled to false")
		}
	case "memory":
		h.Memory = f.Capacity()
	case "scratch":
		h.Scratch = f.Capacity()
	case "gpus":
		h.GPUs = f.GPUs()
	case "labels":
		h.Labels = f.Pairs()
	case "enabled":
		h.Disabled = !f.Bool(true)
	case "exclusive":
		h.Exclusive = f.Bool(false)
	case "extra_args":
		h.ExtraArgs = f.Arguments()
	case "env":
		h.Env = f.Pairs()
	case "state_dir":
		h.StateDir = f.HostPath()
	case "data_dir":
		h.DataDir = f.HostPath()
	case "scratch_dir":
		h.ScratchDir = f.HostPath()
	case "wake":
		h.Wake = f.Command()
	}
}
