package sshpooltest

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pool/pool/sshpool"
)

var errClosed = errors.New("the lab is closed")

// Lab is a set of hosts on loopback. Its methods are safe for concurrent use.
type Lab struct {
	// Agents becomes [sshpool.Config.Agents], for Config and for Close. A program that runs
	// where there is no Go toolchain sets it before it calls either.
	Agents fs.FS

	dir       string
	clientKey ssh.PublicKey
	close     func() error

	mu      sync.Mutex
	config  sshpool.Config
	servers map[string]*server
	// closing is set once Close has begun. The hosts stay the same from then on.
	closing bool
}

// New starts a server for each host. The caller gives names, and any capacity and labels to
// declare; the lab fills in how to log in, and the state folder. Call Close when done.
func New(hosts ...sshpool.Host) (*Lab, error) {
	if len(hosts) == 0 {
		return nil, errors.New("sshpooltest: a lab needs at least one host")
	}
	dir, err := os.MkdirTemp("", "pool-lab-")
	if err != nil {
		return nil, fmt.Errorf("sshpooltest: %w", err)
	}
	l := &Lab{dir: dir, servers: map[string]*server{}}
	l.close = sync.OnceValue(l.dismantle)
	if err := l.start(hosts); err != nil {
		return nil, errors.Join(fmt.Errorf("sshpooltest: %w", err), l.Close())
	}
	return l, nil
}

func (l *Lab) start(hosts []sshpool.Host) error {
	account := "lab" // for a uid that has no name
	if u, err := user.Current(); err == nil {
		account = u.Username
	}
	l.config.SSH = sshpool.SSH{
		User:       account,
		KeyFile:    filepath.Join(l.dir, "id_ed25519"),
		KnownHosts: filepath.Join(l.dir, "known_hosts"),
		Config:     "none",
	}
	var err error
	l.clientKey, err = writeClientKey(l.config.SSH.KeyFile)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		if err := l.add(host); err != nil {
			return err
		}
	}
	return nil
}

// AddHost starts one more host, as [New] does. Config has it from then on, for [sshpool.Pool.Reload].
func (l *Lab) AddHost(host sshpool.Host) error {
	if err := l.add(host); err != nil {
		return fmt.Errorf("sshpooltest: %w", err)
	}
	return nil
}

func (l *Lab) add(host sshpool.Host) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return errClosed
	}
	if host.Name == "" || l.servers[host.Name] != nil {
		return fmt.Errorf("each host needs a name of its own, and %q is not", host.Name)
	}
	dir := filepath.Join(l.dir, "host-"+url.PathEscape(host.Name))
	home, state := filepath.Join(dir, "home"), filepath.Join(dir, "state")
	err := errors.Join(os.MkdirAll(state, 0o755), os.MkdirAll(home, 0o700), os.WriteFile(filepath.Join(home, ".profile"), nil, 0o600))
	if err != nil {
		return err
	}
	s, err := startServer(l.config.SSH.User, home, state, l.clientKey)
	if err != nil {
		return err
	}
	if err := appendLine(l.config.SSH.KnownHosts, knownhosts.Line([]string{s.addr.String()}, s.hostKey)); err != nil {
		s.close()
		return err
	}
	l.servers[host.Name] = s
	host.Hostname, host.Port, host.StateDir, host.KeyFile = s.addr.IP.String(), s.addr.Port, state, ""
	l.config.Hosts = append(l.config.Hosts, host)
	return nil
}

func appendLine(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// Config is the lab's inventory, for [sshpool.New]. It reads nothing from ~/.ssh.
func (l *Lab) Config() sshpool.Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	config := l.config
	config.Hosts, config.Agents = slices.Clone(config.Hosts), l.Agents
	return config
}

// Down drops a host's connections and refuses new ones. Its nodes run on, as behind a broken link.
func (l *Lab) Down(name string) error {
	return l.onHost(name, func(s *server) error {
		s.down()
		return nil
	})
}

// Hang makes a host fall silent, as when its cable is pulled: connections stay open and new ones are
// accepted, but nothing passes either way, so only a timeout tells. Its nodes run on.
func (l *Lab) Hang(name string) error { return l.onHost(name, (*server).hang) }

// Up makes a host that is down or hangs answer again. Connections that outlasted a hang go on, with nothing lost.
func (l *Lab) Up(name string) error { return l.onHost(name, (*server).up) }

// onHost makes one change to a host at a time, so that none is brought up in the middle of its reboot.
func (l *Lab) onHost(name string, change func(*server) error) error {
	l.mu.Lock()
	s := l.servers[name]
	l.mu.Unlock()
	if s == nil {
		return fmt.Errorf("sshpooltest: the lab has no host %q", name)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := change(s); err != nil {
		return fmt.Errorf("sshpooltest: %s: %w", name, err)
	}
	return nil
}

// Close stops every node of every owner, on hosts that are down or hang too, then the servers, and
// removes the lab's files. If a node cannot be stopped the files stay, as its only record.
// Later calls return the same result.
func (l *Lab) Close() error { return l.close() }
