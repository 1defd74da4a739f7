package sshpooltest

import (
	"errors"
	"io"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"
)

const shell = "/bin/sh"

// session runs the one command that a channel asks for.
func (s *server) session(channel ssh.Channel, requests <-chan *ssh.Request, env []string) {
	var hangUp func()
	for request := range requests {
		var ask struct{ Command string }
		if hangUp != nil || request.Type != "exec" || ssh.Unmarshal(request.Payload, &ask) != nil {
			_ = request.Reply(false, nil)
			continue
		}
		cmd := exec.CommandContext(s.commands, shell, "-c", ask.Command)
		cmd.Dir, cmd.Env = s.home, env
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // A Ctrl-C on the master does not reach a host.
		stdin, errIn := cmd.StdinPipe()
		stdout, errOut := cmd.StdoutPipe()
		stderr, errLog := cmd.StderrPipe()
		started := errors.Join(errIn, errOut, errLog) == nil && cmd.Start() == nil
		_ = request.Reply(started, nil)
		if !started {
			continue
		}
		hangUp = func() { _ = errors.Join(stdin.Close(), stdout.Close(), stderr.Close()) }
		s.wg.Go(func() {
			_, _ = io.Copy(stdin, channel)
			_ = stdin.Close()
		})
		s.wg.Go(func() { attend(cmd, channel, stdout, stderr) })
	}
	// As under sshd, a command learns that its client has gone only from its pipes.
	if hangUp != nil {
		hangUp()
	}
	_ = channel.Close()
}

// attend relays a command's output, and then its exit status.
func attend(cmd *exec.Cmd, channel ssh.Channel, stdout, stderr io.Reader) {
	defer channel.Close()
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(channel, stdout) })
	output.Go(func() { _, _ = io.Copy(channel.Stderr(), stderr) })
	output.Wait()
	_ = channel.CloseWrite()
	_ = cmd.Wait() // The status tells.
	status := struct{ Code uint32 }{uint32(uint8(cmd.ProcessState.ExitCode()))}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
}
