package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

// Workers reads and checks the top-level key workers.
func (f Field) Workers() map[string]deploy.Worker {
	if len(f.value.children) > MaxWorkers {
		f.Errorf("there are more workers than the limit of %d", MaxWorkers)
		return nil
	}
	workers := map[string]deploy.Worker{}
	leaders := map[string]Field{}
	for name, entry := range f.entries() {
		if name == "" || name[0] == '-' {
			entry.Errorf("a worker's name cannot be empty or begin with '-'")
		}
		if entry.value.kind == scalar || entry.value.kind == list {
			entry.Errorf(`a worker takes keys, not %s; put what it runs under "command:"`, entry.value.kind)
			continue
		}
		w := deploy.Worker{Name: name}
		for key, field := range entry.Keys(WorkerKeys) {
			if key == "leader" && field.Text() != "" {
				leaders[name] = field
			}
			readProgramKey(&w, key, field)
			readRequestKey(&w.Request, key, field)
			readLifeKey(&w, key, field)
		}
		if command := entry.value.child("command"); len(w.Programs) > 0 && command != nil && command.kind == scalar {
			entry.at(command).Errorf("beside programs it holds only the arguments; write them as a list")
		}
		// Leaders are linked later, so that a leader's problems are not its followers' too.
		for _, problem := range Split(w.Validate()) {
			entry.Blame(problem)
		}
		workers[name] = w
	}
	linkLeaders(workers, leaders)
	return workers
}

// Split returns the problems that [deploy.Worker.Validate] joined, each on one line.
func Split(err error) []string {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	var problems []string
	for _, each := range joined.Unwrap() {
		problems = append(problems, strings.ReplaceAll(each.Error(), "\n", "; "))
	}
	return problems
}

func linkLeaders(workers map[string]deploy.Worker, leaders map[string]Field) {
	// Suggestions cost a comparison of each leader with each worker.
	const mostComparisons = 10_000
	var names []string
	if len(leaders)*len(workers) <= mostComparisons {
		names = slices.Sorted(maps.Keys(workers))
	}
	for _, name := range slices.Sorted(maps.Keys(leaders)) {
		f := leaders[name]
		wanted := f.Text()
		leader, exists := workers[wanted]
		_, follows := leaders[wanted]
		switch {
		case !exists:
			if near := nearest(wanted, names); near != "" && near != name {
				f.Errorf("there is no worker %s; did you mean %q?", quote(wanted), near)
			} else {
				f.Errorf("there is no worker %s", quote(wanted))
			}
		case wanted == name:
			f.Errorf("a worker cannot be its own leader")
		case follows:
			f.Errorf("%s has a leader itself, which a leader cannot have", quote(wanted))
		default:
			follower := workers[name]
			follower.Leader = &leader
			workers[name] = follower
		}
	}
}

// readProgramKey reads the keys that say what runs, and in what surroundings.
func readProgramKey(w *deploy.Worker, key string, f Field) {
	switch key {
	case "command":
		w.Command = f.Command()
	case "programs":
		w.Programs = f.programs()
	case "activate":
		w.Activate = f.Text()
	case "login_shell":
		w.NoLoginShell = !f.Bool(true)
	case "env":
		w.Env = f.Pairs()
	case "workdir":
		w.Workdir = f.HostPath()
	case "tags":
		w.Tags = f.Pairs()
	case "files":
		w.Files = f.files()
	case "secrets":
		w.Secrets = f.secrets()
	case "setup":
		w.Setup = f.steps()
	case "teardown":
		w.Teardown = f.Command()
	case "master":
		w.Master = f.Text()
	case "tunnel":
		w.Tunnel = f.Bool(false)
	case "port":
		w.Port = f.workerPort()
	}
}

func readRequestKey(r *elastic.Request, key string, f Field) {
	switch key {
	case "cpu":
		bounds, _ := read(f, func(text string) ([2]int, error) {
			least, most, err := ParseCPU(text)
			return [2]int{least, most}, err
		})
		r.CPU, r.MaxCPU = bounds[0], bounds[1]
	case "memory":
		r.Memory = f.size()
	case "scratch":
		r.Scratch = f.size()
	case "gpu":
		r.GPU = f.count()
	case "gpu_memory":
		r.GPUMemory = f.size()
	case "gpu_share":
		r.GPUShare = f.count()
	case "exclusive":
		r.Exclusive = f.Bool(false)
	case "labels":
		r.Labels = f.Pairs()
	case "hosts":
		r.Hosts = f.hostNames()
	}
}

// readLifeKey reads the keys that say when a node is ready, and when it ends.
func readLifeKey(w *deploy.Worker, key string, f Field) {
	switch key {
	case "ready":
		w.Ready = f.ready()
	case "ready_timeout":
		w.ReadyTimeout = f.Timeout()
	case "restart":
		w.Restart = f.restart()
	case "max_restarts":
		w.MaxRestarts = f.Positive("for no restarts, set restart to never")
	case "grace":
		w.Grace = f.grace()
	case "time":
		if !f.Is("none") {
			w.Time, _ = read(f, ParseDuration)
		}
	case "lease":
		w.Lease = f.lease()
	case "enforce":
		w.Enforce = f.Bool(false)
	case "preemptible":
		w.Preemptible = f.Bool(false)
	}
}

// hostNames takes the words that hosts takes, and returns the names that they give.
func (f Field) hostNames() []string {
	var names []string
	for item := range f.Items() {
		for _, target := range item.targets(item.names()) {
			names = append(names, target.Name)
		}
	}
	return names
}

func (f Field) workerPort() int {
	if f.Is("auto") {
		return deploy.AutoPort
	}
	if _, err := parsePort(f.value.text); err != nil && f.value.kind == scalar {
		f.Errorf("%v; auto takes any free one", err)
		return deploy.AutoPort // So that ready does not miss a port as well.
	}
	return f.Port()
}

func (f Field) ready() deploy.Ready {
	if f.Is("port") {
		return deploy.Ready{Port: true}
	}
	var ready deploy.Ready
	if f.value.kind == scalar || f.value.kind == list {
		f.Errorf("it takes the word port, {log: PATTERN} or {command: COMMAND}")
		return ready
	}
	for key, field := range f.Keys(ReadyKeys) {
		switch key {
		case "port":
			ready.Port = field.Bool(false)
		case "log":
			ready.Log = field.Text()
		case "command":
			ready.Command = field.Command()
		}
	}
	return ready
}

func (f Field) restart() deploy.Restart {
	// Tools that follow YAML 1.1 write "no" back as "false".
	if f.Is("no") || f.Is("false") {
		return deploy.RestartNever
	}
	word := f.Choice("never", string(deploy.RestartOnFailure), string(deploy.RestartAlways))
	if word == "never" {
		return deploy.RestartNever
	}
	return deploy.Restart(word)
}

func (f Field) grace() time.Duration {
	grace, ok := read(f, ParseDuration)
	if ok && grace == 0 {
		return deploy.NoGrace
	}
	return grace
}

func (f Field) lease() time.Duration {
	if f.Is("none") {
		return deploy.NoLease
	}
	return readNonZero(f, ParseDuration, "for no lease, write none")
}
