//go:build linux

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// loginLimit bounds the profile and activate together.
const loginLimit = 60 * time.Second

// activateVariable carries activate to the shell, which keeps it out of argument lists.
const activateVariable = "POOL_ACTIVATE"

type loginOrders struct {
	token    string
	env      []string
	activate string
}

type login struct {
	env   []string
	umask int
}

// captureLogin runs the user's shell as an interactive login, has it run activate and then
// this program, and takes the environment that the latter reports over the control socket.
// Whatever the profile prints, and wherever it changes directory, does no harm.
//
// A profile may read stdin, or replace its shell with another, which then reads stdin for
// commands. So stdin holds blank lines for the first kind, and for the second a command
// that enters the new shell again as an interactive one.
func captureLogin(ctx context.Context, children *proc.Children, reports <-chan request, orders loginOrders) (login, error) {
	shell := cmp.Or(lookupEnv(orders.env, "SHELL"), "/bin/sh")
	self := reporter{pid: os.Getpid(), token: orders.token}
	args, input := []string{"-" + filepath.Base(shell), "-i", "-c", self.script(shell)}, self.command(ReenterCommand)
	if isCsh(shell) {
		// csh is a login shell only when it has no arguments.
		args = args[:1]
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return login{}, err
	}
	_, _ = feed.WriteString(strings.Repeat("\n", 16) + input + "\n")
	_ = feed.Close()
	said, sink, err := os.Pipe()
	if err != nil {
		return login{}, errors.Join(err, stdin.Close())
	}
	child, err := children.Start(proc.Command{
		Path: shell, Args: args, Dir: homeOr(lookupEnv(orders.env, "HOME")), Files: []*os.File{stdin, sink, sink},
		Env: overlay(orders.env, map[string]string{activateVariable: cmp.Or(orders.activate, "true")}),
	})
	_, _ = stdin.Close(), sink.Close()
	lastWords := keepTail(said)
	if err != nil {
		return login{}, fmt.Errorf("starting the login shell %s: %w", shell, err)
	}
	// The shell has nothing more to do, and should not run logout scripts or save history.
	defer func() { _ = proc.Signal(child.Process, syscall.SIGKILL) }()

	const advice = "; login_shell: false (--no-login-shell) does without it"
	select {
	case report := <-reports:
		if report.Code != 0 {
			return login{}, fmt.Errorf("activate failed with code %d%s", report.Code, lastWords())
		}
		return report.login(), nil
	case <-child.Done:
		return login{}, fmt.Errorf("the login shell %s exited with code %d before it gave its environment%s%s", shell, child.Code, advice, lastWords())
	case <-time.After(loginLimit):
		return login{}, fmt.Errorf("the login profile of %s did not finish within %v%s%s", shell, loginLimit, advice, lastWords())
	case <-ctx.Done():
		return login{}, ctx.Err()
	}
}

func homeOr(home string) string {
	if syscall.Access(home, 1) != nil {
		return "/"
	}
	return home
}

func (r request) login() login {
	captured := login{umask: r.Umask}
	for _, entry := range r.Environ {
		if !strings.HasPrefix(string(entry), activateVariable+"=") {
			captured.env = append(captured.env, string(entry))
		}
	}
	return captured
}

// keepTail reads a pipe for as long as anyone writes to it. The function that it returns
// gives the last lines so far.
func keepTail(pipe *os.File) func() string {
	tails := make(chan []byte, 1)
	go func() {
		defer func() { _ = pipe.Close() }()
		var tail []byte
		for buffer := make([]byte, 1024); ; {
			n, err := pipe.Read(buffer)
			tail = append(tail[max(len(tail)-512, 0):], buffer[:n]...)
			if err != nil {
				break
			}
		}
		tails <- tail
		_ = pipe.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, pipe)
	}()
	return func() string {
		_ = pipe.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
		lines := slices.DeleteFunc(strings.Split(string(<-tails), "\n"), func(line string) bool {
			// An interactive shell with no terminal always says this.
			return strings.TrimSpace(line) == "" || strings.Contains(line, "job control") || strings.Contains(line, "terminal process group") || strings.Contains(line, "no access to tty")
		})
		if len(lines) == 0 {
			return ""
		}
		return "; the shell said: " + strings.Join(lines[max(len(lines)-5, 0):], "\n")
	}
}

// reporter is the process that waits for an environment.
type reporter struct {
	pid   int
	token string
}

// command holds only characters that no shell treats specially.
func (r reporter) command(name string) string {
	return fmt.Sprintf("/proc/%d/exe %s %d %s", r.pid, name, r.pid, r.token)
}

func (r reporter) script(shell string) string {
	switch {
	case isCsh(shell):
		return "eval $" + activateVariable + ":q; " + r.command(ReportCommand) + " $status"
	case filepath.Base(shell) == "fish":
		return `eval "$` + activateVariable + `"; ` + r.command(ReportCommand) + " $status"
	}
	return `eval "$` + activateVariable + `"; ` + r.command(ReportCommand) + " $?"
}

func isCsh(shell string) bool { return strings.HasSuffix(shell, "csh") }

func parseReporter(args []string) (reporter, error) {
	if len(args) < 2 {
		return reporter{}, errors.New("too few arguments")
	}
	pid, err := strconv.Atoi(args[0])
	return reporter{pid: pid, token: args[1]}, err
}

// Report runs inside the login shell, and hands its environment to the supervisor. It then
// waits, so that the supervisor hears of it before the shell exits.
func Report(args []string) error {
	to, err := parseReporter(args)
	if err != nil {
		return err
	}
	report := request{Op: opReport, Umask: syscall.Umask(0)}
	if len(args) > 2 {
		report.Code, _ = strconv.Atoi(args[2])
	}
	for _, entry := range os.Environ() {
		report.Environ = append(report.Environ, []byte(entry))
	}
	_, err = Link{Token: to.token, Process: record.Process{PID: to.pid}}.call(context.Background(), report, loginLimit)
	return err
}

// Reenter runs inside a shell that takes its commands from stdin, and so has not read the
// files of an interactive one. It becomes such a shell, of the same kind as its parent.
func Reenter(args []string) error {
	to, err := parseReporter(args)
	if err != nil {
		return err
	}
	shell, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	if err != nil {
		return err
	}
	name := filepath.Base(shell)
	if name == "busybox" {
		name = "sh"
	}
	return syscall.Exec(shell, []string{name, "-i", "-c", to.script(shell)}, os.Environ())
}
