package config

import (
	"slices"
	"strings"
)

// KeySet is the keys that one kind of mapping takes. It is never changed.
type KeySet struct {
	// Names are the keys.
	Names []string
	// spellings lists, for a key of ours, what other launchers call it, in folded form.
	spellings map[string]string
}

func (s *KeySet) has(key string) bool { return slices.Contains(s.Names, key) }

func keySet(names string, spellings map[string]string) *KeySet {
	return &KeySet{Names: strings.Fields(names), spellings: spellings}
}

const (
	userSpellings   = "username login sshuser ansibleuser remoteuser account"
	keySpellings    = "key identityfile identity privatekey privatekeyfile keypath keyfilename sshkey sshprivatekey clientkeys ansiblesshprivatekeyfile"
	portSpellings   = "sshport ansibleport"
	cpuSpellings    = "cpus cores ncpus numcpus ncores nproc nprocs threads nthreads slots"
	memorySpellings = "mem ram memorymb memorygb memorylimit"
	diskSpellings   = "disk diskmb scratchmb storage"
	envSpellings    = "environment envs envvars vars variables"
)

// The keys of each mapping in a config. The JSON Schema and docs/config.md list the same.
var (
	// TopKeys are those of the file.
	TopKeys = keySet("include ssh owner placement state_dir data_dir scratch_dir hosts workers", map[string]string{
		"include":   "import imports extends",
		"hosts":     "nodes machines servers inventory",
		"workers":   "jobs tasks services",
		"placement": "strategy policy scheduler",
		"ssh":       "auth connection connectoptions",
	})
	// SSHKeys are those under ssh.
	SSHKeys = keySet("user port key_file known_hosts config timeout transport", map[string]string{
		"user": userSpellings, "key_file": keySpellings, "port": portSpellings,
		"known_hosts": "knownhostsfile userknownhostsfile",
		"config":      "configfile sshconfig",
		"timeout":     "connecttimeout connectiontimeout",
	})
	// HostKeys are those of an entry under hosts.
	HostKeys = keySet(`name hostname port user key_file transport address cpu memory scratch gpus labels
		enabled exclusive extra_args env state_dir data_dir scratch_dir wake`, map[string]string{
		"user": userSpellings, "key_file": keySpellings, "port": portSpellings,
		"cpu": cpuSpellings, "memory": memorySpellings, "scratch": diskSpellings, "env": envSpellings,
		"name":       "id alias",
		"hostname":   "host ip ansiblehost server",
		"gpus":       "gpu ngpus numgpus gpuids devices",
		"labels":     "tags features attributes",
		"enabled":    "disabled active",
		"extra_args": "args arguments options flags",
	})
	// WorkerKeys are those of an entry under workers.
	WorkerKeys = keySet(`command programs activate master cpu memory scratch gpu gpu_memory gpu_share labels hosts
		exclusive env workdir login_shell files secrets setup teardown port ready ready_timeout restart
		max_restarts tunnel grace time lease tags leader enforce preemptible`, map[string]string{
		"cpu": cpuSpellings, "memory": memorySpellings, "scratch": diskSpellings, "env": envSpellings,
		"command":      "cmd run exec script entrypoint args",
		"gpu":          "gpus ngpus numgpus accelerators",
		"gpu_memory":   "vram gpumem",
		"hosts":        "nodelist nodes",
		"labels":       "constraint constraints nodeselector",
		"workdir":      "cwd dir chdir directory workingdir workingdirectory",
		"files":        "filemounts upload",
		"setup":        "setupcommands prologue prolog init",
		"teardown":     "epilogue epilog cleanup",
		"ready":        "healthcheck readiness",
		"max_restarts": "retries maxretries",
		"grace":        "stopgraceperiod graceperiod",
		"time":         "walltime timelimit timeout",
		"master":       "scheduler",
	})
	// FileKeys are those of an entry under a worker's files.
	FileKeys = keySet("path dest exclude", map[string]string{
		"path": "src source from", "dest": "dst destination target to", "exclude": "ignore",
	})
	// SecretKeys are those of an entry under a worker's secrets.
	SecretKeys = keySet("file env", map[string]string{"file": "path", "env": envSpellings})
	// StepKeys are those of an entry under a worker's setup.
	StepKeys = keySet("command once", map[string]string{"command": "cmd run exec script"})
	// ReadyKeys are those under a worker's ready.
	ReadyKeys = keySet("port log command", map[string]string{"command": "cmd run exec test", "log": "pattern regex", "port": "tcp"})
)
