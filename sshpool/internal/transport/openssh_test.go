package transport

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

func newOpenSSHFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.openSSH = true
	return f
}

func TestSettingsMeantForAPersonsSessionAreOverridden(t *testing.T) {
	f := newOpenSSHFixture(t)
	s := f.Start(sshdlab.Options{})
	t.Setenv("SSH_AUTH_SOCK", f.startAgent(f.KeyFile))
	dest := f.configured("a", hostBlock("a", s.Port),
		"RequestTTY force", "RemoteCommand tmux attach", "ForwardAgent yes", "LogLevel QUIET",
		"IgnoreUnknown SessionType,StdinNull,ForkAfterAuthentication", "SessionType none", "StdinNull yes", "ForkAfterAuthentication yes",
		"ExitOnForwardFailure yes", "RemoteForward "+s.Addr()+" "+s.Addr(),
		"PermitLocalCommand yes", "LocalCommand echo noise")
	echoes(t, f.open(dest, `test -t 0 || test "$SSH_AUTH_SOCK" || cat`))
}

func TestAnOpenControlMasterIsUsedAndLeftOpen(t *testing.T) {
	for _, jump := range []string{"none", "gate"} {
		f := newOpenSSHFixture(t)
		s := f.Start(sshdlab.Options{})
		dest := f.configured("a", hostBlock("a", s.Port), "ControlPath "+f.path("%C"), "ProxyJump "+jump, hostBlock("gate", f.Start(sshdlab.Options{}).Port))
		master := exec.Command("ssh", "-F", dest.Config, "-M", "a", "cat")
		stdin, err := master.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, master.Start())
		t.Cleanup(func() { _ = stdin.Close(); _ = master.Wait() })
		eventually(t, func() bool { return exec.Command("ssh", "-F", dest.Config, "-O", "check", "a").Run() == nil })

		require.NoError(t, os.Remove(f.KeyFile))
		for range 2 {
			stream := f.open(dest, "cat")
			echoes(t, stream)
			closeUnblocks(t, stream, stream)
		}
		assert.Equal(t, 1, strings.Count(s.Log(), "Accepted publickey"))
	}
}

func TestAMasterIsStartedOnlyIfItPersists(t *testing.T) {
	f := newOpenSSHFixture(t)
	s, gate := f.Start(sshdlab.Options{}), f.Start(sshdlab.Options{})
	config := func(persist string) Destination {
		return f.behind(gate.Port, s.Port, "Host inner", "ControlMaster auto", "ControlPath "+f.path("master"), "ControlPersist "+persist)
	}
	f.open(config("no"), "cat")
	assert.NoFileExists(t, f.path("master"))

	dest := config("60")
	t.Cleanup(func() { f.command("ssh", "-F", dest.Config, "-O", "exit", "inner") })
	f.works(dest)
	f.works(dest)
	assert.Equal(t, 2, strings.Count(s.Log(), "Accepted publickey"))
}

func TestTheJumpCommandSurvivesEveryLocalShell(t *testing.T) {
	for _, shell := range []string{"dash", "zsh", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			f := newOpenSSHFixture(t)
			t.Setenv("SHELL", sshdlab.Extra(t, shell))
			t.Setenv("HOME", f.Dir)
			servers := f.StartMany(3, sshdlab.Options{})
			dest := f.behind(servers[1].Port, servers[0].Port, "ProxyJump first", hostBlock("first", servers[2].Port))
			dest.Config = f.write(`it's 100% "a\b"/config`, f.read(dest.Config))
			f.works(dest)
		})
	}
}

// terminal is a master that runs in a process of its own, on a pseudo-terminal.
type terminal struct {
	*os.File
	screen tail
}

const terminalTarget = "POOL_TEST_TERMINAL_CONFIG"

// TestMasterOnATerminal is that master. It opens host a, and after a Ctrl-C uses the stream.
func TestMasterOnATerminal(t *testing.T) {
	config := os.Getenv(terminalTarget)
	if config == "" {
		return
	}
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, syscall.SIGINT)
	var options Options
	if os.Getenv(terminalTarget+"_PROMPT") == "true" {
		options.Passphrase = func(string) ([]byte, error) { return nil, os.ErrInvalid }
	}
	d := NewDialer(options)
	defer d.Close()
	stream, err := d.Open(t.Context(), Destination{Name: "a", Config: config, OpenSSH: true, Timeout: patient}, "cat")
	fmt.Println("opened:", err)
	if err == nil {
		<-interrupt
		echoes(t, stream)
		echoes(t, stream)
		fmt.Println("still connected")
	}
}

func (f *fixture) onTerminal(dest Destination, prompt bool) *terminal {
	f.t.Helper()
	master := exec.Command(os.Args[0], "-test.run=^TestMasterOnATerminal$")
	master.Env = append(os.Environ(), terminalTarget+"="+dest.Config, fmt.Sprint(terminalTarget, "_PROMPT=", prompt))
	file, err := pty.Start(master)
	require.NoError(f.t, err)
	term := &terminal{File: file}
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(&term.screen, file) })
	f.t.Cleanup(func() {
		_ = master.Process.Kill()
		_ = master.Wait()
		_ = file.Close()
		wg.Wait()
	})
	return term
}

// answer waits for some text on the screen, and then types.
func (term *terminal) answer(t *testing.T, text, keys string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Contains(t, term.screen.String(), text) }, patient, 2*time.Millisecond)
	_, _ = term.WriteString(keys) // The master may be gone once it has said the last of it.
}

// twoFactorHost wants two keys, the second of which has to be unlocked at a prompt.
func (f *fixture) twoFactorHost() Destination {
	s := f.Start(sshdlab.Options{Config: []string{"AuthenticationMethods publickey,publickey"}})
	f.Authorize(sshdlab.NewKey(f.t, sshdlab.Ed25519, f.path("second"), "123456").PublicKey())
	return f.configured("a", hostBlock("a", s.Port), "IdentityFile "+f.KeyFile, "IdentityFile "+f.path("second"))
}

func TestASecondFactorIsAskedForOnceAndCtrlCSparesTheConnection(t *testing.T) {
	f := newOpenSSHFixture(t)
	term := f.onTerminal(f.twoFactorHost(), true)
	term.answer(t, "Enter passphrase", "123456\n")
	term.answer(t, "opened: <nil>", "\x03")
	term.answer(t, "still connected", "")
	assert.Equal(t, 1, strings.Count(term.screen.String(), "Enter passphrase"))
}

func TestCtrlCSparesAConnectionThatNeededNoPrompt(t *testing.T) {
	f := newOpenSSHFixture(t)
	term := f.onTerminal(f.configured("a", hostBlock("a", f.Start(sshdlab.Options{}).Port)), true)
	term.answer(t, "opened: <nil>", "\x03")
	term.answer(t, "still connected", "")
}

func TestAPasswordPromptReachesTheTerminal(t *testing.T) {
	f := newOpenSSHFixture(t)
	s := f.Start(sshdlab.Options{Config: []string{"PasswordAuthentication yes", "PubkeyAuthentication no"}})
	f.onTerminal(f.configured("a", hostBlock("a", s.Port)), true).answer(t, "password:", "")
}

func TestSSHDoesNotPromptUnlessItMay(t *testing.T) {
	f := newOpenSSHFixture(t)
	f.onTerminal(f.twoFactorHost(), false).answer(t, "opened: login as "+f.User+" refused", "")
}

func TestSSHNeverPromptsForAHostKey(t *testing.T) {
	f := newOpenSSHFixture(t)
	known, unknown := f.Start(sshdlab.Options{}), f.Start(sshdlab.Options{Untrusted: true})
	f.onTerminal(f.configured("a", hostBlock("a", unknown.Port)), true).answer(t, "opened: host key unknown", "")
	f.onTerminal(f.configured("a", hostBlock("a", known.Port), "ProxyJump gate", hostBlock("gate", unknown.Port)), true).
		answer(t, "opened: bastion gate: Host key verification failed", "")
}
