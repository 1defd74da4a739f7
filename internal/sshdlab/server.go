package sshdlab

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// Options describe a server. The zero value is OpenSSH on 127.0.0.1 with an Ed25519 key.
type Options struct {
	// Config holds sshd_config lines, which win over the lab's own.
	Config []string
	// Env holds NAME=value pairs for every session.
	Env []string
	// HostKeys are the kinds of key that the server has.
	HostKeys []KeyType
	// Host is the address to listen on: a loopback address, or one in the Wrapper's network namespace.
	Host string
	// Wrapper is a command that runs the server, which is appended to it: for example
	// "ip netns exec NAME", or "unshare --pid --fork --mount-proc --kill-child".
	Wrapper []string
	// Shell is the path of the account's login shell. The default is bash for root, and an
	// ordinary user's own.
	Shell string
	// Accounts are further accounts, which exist on this server alone and admit the lab's key.
	// They need root.
	Accounts []string
	// Dropbear runs Dropbear in place of sshd. It has no use for Config.
	Dropbear bool
	// Penalties lets an sshd of version 9.8 or later ban loopback for failed logins, as it does by default.
	Penalties bool
	// Untrusted leaves the server out of the lab's known_hosts.
	Untrusted bool
}

// Server is one SSH server. Its methods are for the test's own goroutine.
type Server struct {
	Host string
	// Port stays the server's while it is stopped, and refuses connections then.
	Port int
	// Dir is the server's own folder, and a good place for its state_dir.
	Dir string
	// Home is $HOME in its sessions. It starts empty.
	Home string
	// HostKeys are its public keys, in the order of [Options.HostKeys].
	HostKeys []ssh.PublicKey

	lab     *Lab
	options Options
	private bool     // it has a passwd file of its own
	prefix  []string // what runs before the server's own command
	process *process // nil while stopped
}

const startTimeout = time.Minute

// Start starts a server and waits until it listens.
func (l *Lab) Start(options Options) *Server {
	l.tb.Helper()
	return l.StartMany(1, options)[0]
}

// StartMany starts n like servers side by side.
func (l *Lab) StartMany(n int, options Options) []*Server {
	l.tb.Helper()
	if len(options.HostKeys) == 0 {
		options.HostKeys = []KeyType{Ed25519}
	}
	servers := make([]*Server, n)
	for i := range servers {
		servers[i] = l.newServer(options)
		servers[i].launch()
	}
	for _, s := range servers {
		s.awaitListening(0)
	}
	return servers
}

func (l *Lab) newServer(options Options) *Server {
	dir, err := os.MkdirTemp(l.Dir, "host-")
	require.NoError(l.tb, err)
	require.NoError(l.tb, os.Chmod(dir, 0o755))
	s := &Server{Host: cmp.Or(options.Host, "127.0.0.1"), Dir: dir, Home: filepath.Join(dir, "home"), lab: l, options: options}
	require.NoError(l.tb, os.Mkdir(s.Home, 0o755))
	s.Port = reservePort(l.tb, s.Host)
	accounts := s.privateAccounts()
	s.private, s.prefix = accounts != nil, slices.Concat(options.Wrapper, accounts)
	s.makeHostKeys()
	if !options.Untrusted {
		l.trust(s.Host, s.Port, s.HostKeys)
	}
	l.tb.Cleanup(s.Stop)
	return s
}

// Addr is the server's host:port.
func (s *Server) Addr() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// HostKeyFile is the path of one of the server's private keys.
func (s *Server) HostKeyFile(kind KeyType) string {
	return filepath.Join(s.Dir, "ssh_host_"+string(kind)+"_key")
}

// Log is all that the server has logged, across restarts.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logFile()) // It is empty until it exists.
	return string(text)
}

// Root is where the running server's files are seen with the mounts of its namespace.
func (s *Server) Root() string { return "/proc/" + strconv.Itoa(s.process.cmd.Process.Pid) + "/root" }

// Stop kills the server and drops its connections. What its sessions started lives on.
func (s *Server) Stop() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Restart stops the server if it runs, and starts it on the same port.
func (s *Server) Restart() {
	s.lab.tb.Helper()
	s.Stop()
	logged := len(s.Log())
	s.launch()
	s.awaitListening(logged)
}

// Reinstall restarts the server with new host keys, which known_hosts does not learn.
func (s *Server) Reinstall() {
	s.lab.tb.Helper()
	s.Stop()
	s.makeHostKeys()
	s.Restart()
}

func (s *Server) logFile() string { return filepath.Join(s.Dir, "log") }

func (s *Server) makeHostKeys() {
	s.HostKeys = nil
	for _, kind := range s.options.HostKeys {
		s.HostKeys = append(s.HostKeys, NewKey(s.lab.tb, kind, s.HostKeyFile(kind), "").PublicKey())
	}
}

func (s *Server) launch() {
	command, env := s.sshdCommand, s.lab.sshd.env
	if s.options.Dropbear {
		command, env = s.dropbearCommand, s.options.Env
	}
	argv := slices.Concat(s.prefix, command())
	log, err := os.OpenFile(s.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(s.lab.tb, err)
	defer log.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), s.lab.mark}, env...)
	cmd.Stdout, cmd.Stderr = log, log
	s.process, err = startProcess(cmd)
	require.NoError(s.lab.tb, err)
}

// awaitListening reads the log from an offset, since a probe of the port would count as an abandoned login.
func (s *Server) awaitListening(offset int) {
	s.lab.tb.Helper()
	ready := "Server listening on"
	if s.options.Dropbear {
		ready = "Not backgrounding"
	}
	deadline := time.After(startTimeout)
	for !strings.Contains(s.Log()[offset:], ready) {
		select {
		case <-s.process.done:
			s.lab.tb.Fatalf("the server ended as it started:\n%s", s.Log()[offset:])
		case <-deadline:
			s.lab.tb.Fatalf("the server did not listen within %v:\n%s", startTimeout, s.Log()[offset:])
		case <-time.After(2 * time.Millisecond):
		}
	}
}
