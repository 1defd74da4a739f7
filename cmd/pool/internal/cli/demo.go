package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/sshpooltest"
)

const demoWorkers = `workers:
  train:
    command: echo "training on $POOL_HOST, GPUs $CUDA_VISIBLE_DEVICES"; while sleep 1; do echo "epoch $((n += 1))"; done
    gpu: 2
    cpu: 8
    memory: 64G
    ready: {log: training}
  crunch:
    command: while sleep 1; do date; done
    cpu: 4
    memory: 8G
  trial:
    command: sleep 0.3; echo "trial $POOL_INDEX ran on $POOL_HOST, GPU $CUDA_VISIBLE_DEVICES"
    gpu: 1
`

const demoWelcome = `This shell has a lab of three hosts, until you type exit. Try:
  pool status
  pool start train
  pool run --gpu 1 -- env
  pool submit trial --array 0-99
  pool jobs
  pool ps
  cat "$POOL_CONFIG"
`

// shellGrace is how long the demo's shell may take to act on a hang-up.
const shellGrace = 2 * time.Second

func demoHosts() []sshpool.Host {
	return []sshpool.Host{
		{Name: "gpu01", CPU: 32, Memory: 256 * elastic.GiB, GPUs: []string{"0", "1", "2", "3"}, Labels: map[string]string{"rack": "a"}},
		{Name: "gpu02", CPU: 16, Memory: 128 * elastic.GiB, GPUs: []string{"0", "1"}, Labels: map[string]string{"rack": "a"}},
		{Name: "cpu01", CPU: 24, Memory: 96 * elastic.GiB, GPUs: []string{}, Labels: map[string]string{"rack": "b"}},
	}
}

func (a *app) demoCommand() *cobra.Command {
	var shell bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Try pool on a lab inside this machine",
		Long: `Start three SSH hosts on loopback, run workers on them, and remove it all.
The workers are real processes; the hosts' sizes and GPUs are made up. Your
config and your ~/.ssh are not read.`,
		Example: `pool demo
pool demo --shell`,
		Args:              expect(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if runtime.GOOS != "linux" {
				return errors.New("the demo's hosts are this machine, and a host has to run Linux")
			}
			// While this is registered, no signal kills the process with the lab still up.
			held := make(chan os.Signal, 1)
			signal.Notify(held, append(endingSignals(), syscall.SIGPIPE, syscall.SIGQUIT)...)
			defer signal.Stop(held)
			visit := a.demoTour
			if shell {
				visit = a.demoShell
			}
			return a.interruptible(cmd.Context(), func(ctx context.Context) error { return a.withDemoLab(ctx, visit) })
		},
	}
	cmd.Flags().BoolVar(&shell, "shell", false, "keep the lab up in a subshell, to try commands in")
	return cmd
}

// withDemoLab gives visit the config file of a new lab, in a folder that goes with the lab.
func (a *app) withDemoLab(ctx context.Context, visit func(ctx context.Context, configFile string) error) (err error) {
	dir, err := os.MkdirTemp("", "pool-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	lab, err := sshpooltest.New(demoHosts()...)
	if err != nil {
		return err
	}
	lab.Agents = a.Agents
	defer func() {
		if closeErr := lab.Close(); closeErr != nil {
			err = closeErr
		}
	}()

	configFile := filepath.Join(dir, "pool.yaml")
	if err := os.WriteFile(configFile, []byte(labYAML(lab.Config())+demoWorkers), 0o600); err != nil {
		return err
	}
	return visit(ctx, configFile)
}

// demoTour runs the commands that it shows, as a user would.
func (a *app) demoTour(ctx context.Context, configFile string) error {
	var (
		output bytes.Buffer
		err    error
	)
	step := func(out io.Writer, args ...string) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return
		}
		if err = a.print(render.Prompt(append([]string{"pool"}, args...), a.style())); err != nil {
			return
		}
		program := a.Program
		program.Stdin, program.Stdout = strings.NewReader(""), out
		global := []string{"--config", configFile, fmt.Sprintf("--verbose=%t", a.verbose)}
		if code := program.Main(ctx, slices.Concat(global, args)); code != 0 {
			err = exitError{code: exitFailed}
			return
		}
		err = a.print("\n")
	}
	step(io.MultiWriter(a.Stdout, &output), "start", "train")
	step(a.Stdout, "start", "crunch", "-n", "4")
	step(a.Stdout, "run", "--gpu", "1", "--", "sh", "-c", `echo "hello from $POOL_HOST, GPU $CUDA_VISIBLE_DEVICES"`)
	step(a.Stdout, "status")
	step(a.Stdout, "ps")
	step(a.Stdout, "logs", strings.TrimSpace(output.String()))
	output.Reset()
	step(io.MultiWriter(a.Stdout, &output), "submit", "trial", "--array", "0-23")
	sweep := strings.TrimSpace(output.String())
	step(a.Stdout, "jobs")
	step(a.Stdout, "wait", sweep)
	step(a.Stdout, "logs", sweep+"/17")
	step(a.Stdout, "stop", "--all")
	step(a.Stdout, "status")
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	a.console.Say("to try commands yourself: pool demo --shell")
	return nil
}

func (a *app) demoShell(ctx context.Context, configFile string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	bin := filepath.Dir(configFile)
	if err := os.Symlink(self, filepath.Join(bin, "pool")); err != nil {
		return err
	}
	shell := exec.CommandContext(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"))
	shell.Env = append(os.Environ(), "POOL_CONFIG="+configFile, "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	shell.Stdin, shell.Stdout, shell.Stderr = a.Stdin, a.Stdout, a.Stderr
	shell.Cancel, shell.WaitDelay = func() error { return shell.Process.Signal(syscall.SIGHUP) }, shellGrace

	if _, interactive := terminalOf(a.Stdin); interactive {
		fmt.Fprint(a.Stderr, demoWelcome)
	}
	err = shell.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		err = exitError{code: exit.ExitCode()}
	}
	return cmp.Or(ctx.Err(), err)
}
