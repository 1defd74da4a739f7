package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

// workerFlags mirrors a worker's config keys. Each flag that is given is parsed at once,
// and kept as an edit to make when the worker from the file is known.
type workerFlags struct {
	set     *pflag.FlagSet
	section string

	edits    []func(*deploy.Worker)
	hosts    []string
	excludes []string
	leader   string
}

func (a *app) addWorkerFlags(cmd *cobra.Command) *workerFlags {
	f := &workerFlags{set: cmd.Flags()}
	f.addRequest()
	f.addProgram()
	f.addShipment()
	f.addNetwork()
	f.addLife()
	cmd.ValidArgsFunction = a.completeWorkerArgument
	completeFlag(cmd, "host", a.completeHosts)
	completeFlag(cmd, "leader", a.completeWorkers)
	completeFlag(cmd, "restart", cobra.FixedCompletions([]string{"never", "on-failure", "always"}, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *workerFlags) add(name, usage string, set func(string) error) {
	f.set.Func(name, usage, set)
	f.set.Lookup(name).Annotations = map[string][]string{sectionKey: {f.section}}
}

// option adds a flag whose value edits the worker.
func option[T any](f *workerFlags, name, usage string, parse func(string) (T, error), edit func(*deploy.Worker, T)) {
	f.add(name, usage, func(text string) error {
		value, err := parse(text)
		if err == nil {
			f.edits = append(f.edits, func(w *deploy.Worker) { edit(w, value) })
		}
		return err
	})
}

// toggle adds a flag that needs no value; "=false" undoes the file's key.
func (f *workerFlags) toggle(name, usage string, edit func(*deploy.Worker, bool)) {
	f.set.BoolFunc(name, usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		f.edits = append(f.edits, func(w *deploy.Worker) { edit(w, on) })
		return nil
	})
	f.set.Lookup(name).Annotations = map[string][]string{sectionKey: {f.section}}
}

func (f *workerFlags) addRequest() {
	f.section = "What each node takes"
	option(f, "cpu", "`N` CPUs, or a range such as 2-8 that takes as many as are free", parseCPU,
		func(w *deploy.Worker, r elastic.Request) { w.Request.CPU, w.Request.MaxCPU = r.CPU, r.MaxCPU })
	option(f, "memory", "reserve this `SIZE` of memory: 64G", sshpool.ParseSize,
		func(w *deploy.Worker, size elastic.Bytes) { w.Request.Memory = size })
	option(f, "scratch", "reserve this `SIZE` of disk", sshpool.ParseSize,
		func(w *deploy.Worker, size elastic.Bytes) { w.Request.Scratch = size })
	option(f, "gpu", "`N` cards", parseCount,
		func(w *deploy.Worker, n int) { w.Request.GPU = n })
	option(f, "gpu-memory", "only cards with at least this `SIZE`", sshpool.ParseSize,
		func(w *deploy.Worker, size elastic.Bytes) { w.Request.GPUMemory = size })
	option(f, "gpu-share", "let up to `N` of your nodes share a card", parsePositive,
		func(w *deploy.Worker, n int) { w.Request.GPUShare = n })
	option(f, "label", "only hosts with the label `K=V`", parsePair,
		func(w *deploy.Worker, p pair) { p.addTo(&w.Request.Labels) })
	f.add("host", "only these `HOSTS` of the inventory", appendHosts(&f.hosts))
	f.toggle("exclusive", "take a whole host",
		func(w *deploy.Worker, on bool) { w.Request.Exclusive = on })
	f.toggle("enforce", "pin the node to its CPUs, and end it when it passes its memory or scratch",
		func(w *deploy.Worker, on bool) { w.Enforce = on })
	f.toggle("preemptible", "yield to an ordinary request that has nowhere else to go",
		func(w *deploy.Worker, on bool) { w.Preemptible = on })
}

func (f *workerFlags) addProgram() {
	f.section = "What it runs"
	option(f, "name", "the worker's `NAME` (default: the program's)", parseName,
		func(w *deploy.Worker, name string) { w.Name = name })
	option(f, "command", "run this `SCRIPT` with sh, in place of -- CMD", parseShell,
		func(w *deploy.Worker, command []string) { w.Command, w.Programs = command, nil })
	option(f, "program", "ship and run a local executable, as `linux/ARCH=PATH`; CMD is then its arguments", parsePair,
		func(w *deploy.Worker, p pair) { pair{p.key, expandHome(p.value)}.addTo(&w.Programs) })
	option(f, "env", "set `K=V`; K alone passes on your own value", parseEnv,
		func(w *deploy.Worker, p pair) { p.addTo(&w.Env) })
	option(f, "activate", "run this `SCRIPT` in the login shell first", parseText,
		func(w *deploy.Worker, script string) { w.Activate = script })
	f.toggle("no-login-shell", "skip the login shell and its profile",
		func(w *deploy.Worker, on bool) { w.NoLoginShell = on })
	option(f, "workdir", "start in this `DIR` on the host (default: a work folder of its own)", parseText,
		func(w *deploy.Worker, dir string) { w.Workdir = dir })
	option(f, "tag", "tag the node with `K=V`", parsePair,
		func(w *deploy.Worker, p pair) { p.addTo(&w.Tags) })
}

func (f *workerFlags) addShipment() {
	f.section = "What it needs"
	option(f, "file", "copy `PATH[:DEST]` to the work folder; . copies this folder's contents", parseFile,
		func(w *deploy.Worker, file deploy.File) { w.Files = append(slices.Clip(w.Files), file) })
	f.add("exclude", "leave this .dockerignore `PATTERN` out of every folder copied", func(pattern string) error {
		f.excludes = append(f.excludes, pattern)
		return nil
	})
	option(f, "secret", "put `NAME=SOURCE` in $POOL_SECRETS_DIR, from file:PATH or env:VAR", parseSecret,
		func(w *deploy.Worker, secret deploy.Secret) {
			others := slices.DeleteFunc(slices.Clone(w.Secrets), func(s deploy.Secret) bool { return s.Name == secret.Name })
			w.Secrets = slices.Concat(others, []deploy.Secret{secret})
		})
	option(f, "setup", "run this `SCRIPT` before the worker", parseShell,
		func(w *deploy.Worker, command []string) {
			w.Setup = append(slices.Clip(w.Setup), deploy.Step{Command: command})
		})
	option(f, "setup-once", "run this `SCRIPT` before the worker, once per host", parseShell,
		func(w *deploy.Worker, command []string) {
			w.Setup = append(slices.Clip(w.Setup), deploy.Step{Command: command, Once: true})
		})
	option(f, "teardown", "run this `SCRIPT` after the worker, however it ended", parseShell,
		func(w *deploy.Worker, command []string) { w.Teardown = command })
}

func (f *workerFlags) addNetwork() {
	f.section = "How it connects"
	option(f, "master", "pass `HOST:PORT` as $POOL_MASTER", parseText,
		func(w *deploy.Worker, address string) { w.Master = address })
	f.toggle("tunnel", "carry the worker's connections to the master over SSH",
		func(w *deploy.Worker, on bool) { w.Tunnel = on })
	option(f, "port", "reserve this `PORT` as $POOL_PORT; auto takes any", orWord("auto", deploy.AutoPort, parsePort),
		func(w *deploy.Worker, port int) { w.Port = port })
	option(f, "ready", "wait for this `SIGN`: port, log:REGEXP or command:SCRIPT", parseReady,
		func(w *deploy.Worker, add func(*deploy.Ready)) { add(&w.Ready) })
	option(f, "ready-timeout", "wait at most this `DURATION` for it (default 2m)", parseTimeout,
		func(w *deploy.Worker, d time.Duration) { w.ReadyTimeout = d })
	f.add("leader", "start one node of this `WORKER` first, as $POOL_LEADER", parsed(&f.leader, parseName))
}

func (f *workerFlags) addLife() {
	f.section = "When it ends"
	option(f, "restart", "start it again `WHEN`: never, on-failure or always", parseRestart,
		func(w *deploy.Worker, policy deploy.Restart) { w.Restart = policy })
	option(f, "max-restarts", "give up after `N` restarts in a row (default 5)", parsePositive,
		func(w *deploy.Worker, n int) { w.MaxRestarts = n })
	option(f, "grace", "allow this `DURATION` between TERM and KILL (default 10s)", parseGrace,
		func(w *deploy.Worker, d time.Duration) { w.Grace = d })
	option(f, "time", "end the node after this `DURATION`, or none", orWord("none", 0, sshpool.ParseDuration),
		func(w *deploy.Worker, d time.Duration) { w.Time = d })
	option(f, "lease", "end the node once this command has been gone for this `DURATION`, or none", orWord("none", deploy.NoLease, parseTimeout),
		func(w *deploy.Worker, d time.Duration) { w.Lease = d })
}

func appendHosts(names *[]string) func(string) error {
	return func(list string) error {
		more, err := hostNames([]string{list})
		*names = append(*names, more...)
		return err
	}
}

func parseCPU(text string) (r elastic.Request, err error) {
	r.CPU, r.MaxCPU, err = sshpool.ParseCPU(text)
	return r, err
}

func parseEnv(text string) (pair, error) {
	if strings.Contains(text, "=") {
		return parsePair(text)
	}
	value, ok := os.LookupEnv(text)
	if !ok {
		return pair{}, fmt.Errorf("%q is neither KEY=VALUE nor a variable that is set here", text)
	}
	return pair{text, value}, nil
}

// parseFile splits at the last colon, unless a file has the whole text as its name.
func parseFile(text string) (deploy.File, error) {
	file := deploy.File{Path: expandHome(text)}
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 {
		if _, err := os.Lstat(file.Path); err != nil {
			file = deploy.File{Path: expandHome(text[:colon]), Dest: text[colon+1:]}
		}
	}
	if file.Path == "" {
		return file, errors.New("it needs a path")
	}
	return file, nil
}

func parseSecret(text string) (deploy.Secret, error) {
	name, source, _ := strings.Cut(text, "=")
	switch kind, where, _ := strings.Cut(source, ":"); {
	case name == "" || where == "":
	case kind == "file":
		return deploy.Secret{Name: name, File: expandHome(where)}, nil
	case kind == "env":
		return deploy.Secret{Name: name, Env: where}, nil
	}
	return deploy.Secret{}, errors.New("write NAME=file:PATH or NAME=env:VAR; the value itself never goes on a command line")
}

func parseReady(text string) (func(*deploy.Ready), error) {
	switch kind, rest, _ := strings.Cut(text, ":"); {
	case text == "port":
		return func(r *deploy.Ready) { r.Port = true }, nil
	case kind == "log" && rest != "":
		return func(r *deploy.Ready) { r.Log = rest }, nil
	case kind == "command" && rest != "":
		return func(r *deploy.Ready) { r.Command = deploy.Shell(rest) }, nil
	}
	return nil, fmt.Errorf("%q is none of port, log:REGEXP and command:SCRIPT", text)
}

func parseRestart(text string) (deploy.Restart, error) {
	switch policy := deploy.Restart(text); policy {
	case "never", "no":
		return deploy.RestartNever, nil
	case deploy.RestartOnFailure, deploy.RestartAlways:
		return policy, nil
	}
	return "", fmt.Errorf("%q is none of never, on-failure and always", text)
}

// expandHome does what a shell leaves undone in the middle of a word. It keeps a final
// slash, which has a meaning for files.
func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return home + string(filepath.Separator) + rest
		}
	}
	return path
}
