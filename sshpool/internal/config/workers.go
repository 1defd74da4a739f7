package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/internal/workerkey"
)

// workers reads and checks the top-level key workers.
func (f field) workers() map[string]deploy.Worker {
	if len(f.value.children) > maxWorkers {
		f.errorf("there are more workers than the limit of %d", maxWorkers)
		return nil
	}
	workers := map[string]deploy.Worker{}
	leaders := map[string]field{}
	for name, entry := range f.entries() {
		if name == "" || name[0] == '-' {
			entry.errorf("a worker's name cannot be empty or begin with '-'")
		}
		if entry.value.kind == scalar || entry.value.kind == list {
			entry.errorf(`a worker takes keys, not %s; put what it runs under "command:"`, entry.value.kind)
			continue
		}
		w := deploy.Worker{Name: name}
		entry.readWorker(&w)
		if w.Leader != nil && w.Leader.Name != "" {
			leaders[name] = entry.at(entry.value.child("leader"))
		}
		// Leaders are linked later, so that a leader's problems are not its followers' too.
		w.Leader = nil
		for _, problem := range Split(w.Validate()) {
			entry.blame(problem)
		}
		workers[name] = w
	}
	linkLeaders(workers, leaders)
	return workers
}

// readWorker sets the keys that the mapping has. Of a leader it sets only the name.
func (f field) readWorker(w *deploy.Worker) {
	keys := workerkey.Table(w)
	for key, value := range f.keys(workerKeys) {
		keys.Named(key).Read(value)
	}
	if command := f.value.child("command"); len(w.Programs) > 0 && command != nil && command.kind == scalar {
		f.at(command).errorf("beside programs it holds only the arguments; write them as a list")
	}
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

func linkLeaders(workers map[string]deploy.Worker, leaders map[string]field) {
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
			if near := parse.Nearest(wanted, names); near != "" && near != name {
				f.errorf("there is no worker %s; did you mean %q?", parse.Quote(wanted), near)
			} else {
				f.errorf("there is no worker %s", parse.Quote(wanted))
			}
		case wanted == name:
			f.errorf("a worker cannot be its own leader")
		case follows:
			f.errorf("%s has a leader itself, which a leader cannot have", parse.Quote(wanted))
		default:
			follower := workers[name]
			follower.Leader = &leader
			workers[name] = follower
		}
	}
}
