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
	"strings"
	"sync"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pool/pool/sshpool"
)

// Lab is a set of hosts on loopback. Its methods are safe for concurrent use.
type Lab struct {
	// Agents becomes [sshpool.Config.Agents], for Config and for Close. A program that runs
	// where there is no Go toolchain sets it before it calls either.
	Agents fs.FS

	dir     string
	config  sshpool.Config
	servers map[string]*server
	close   func() error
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
	clientKey, err := writeClientKey(l.config.SSH.KeyFile)
	if err != nil {
		return err
	}

	var known strings.Builder
	for _, host := range hosts {
		if host.Name == "" || l.servers[host.Name] != nil {
			return fmt.Errorf("each host needs a name of its own, and %q is not", host.Name)
		}
		dir := filepath.Join(l.dir, "host-"+url.PathEscape(host.Name))
		home, state := filepath.Join(dir, "home"), filepath.Join(dir, "state")
		err := errors.Join(os.MkdirAll(state, 0o755), os.Mkdir(home, 0o700), os.WriteFile(filepath.Join(home, ".profile"), nil, 0o600))
		if err != nil {
			return err
		}
		s, err := startServer(account, home, clientKey)
		if err != nil {
			return err
		}
		l.servers[host.Name] = s
		known.WriteString(knownhosts.Line([]string{s.addr.String()}, s.hostKey) + "\n")
		host.Hostname, host.Port, host.StateDir, host.KeyFile = s.addr.IP.String(), s.addr.Port, state, ""
		l.config.Hosts = append(l.config.Hosts, host)
	}
	return os.WriteFile(l.config.SSH.KnownHosts, []byte(known.String()), 0o600)
}

// Config is the lab's inventory, for [sshpool.New]. It reads nothing from ~/.ssh.
func (l *Lab) Config() sshpool.Config {
	config := l.config
	config.Hosts, config.Agents = slices.Clone(config.Hosts), l.Agents
	return config
}

// Down drops a host's connections and refuses new ones. Its nodes run on, as behind a broken link.
func (l *Lab) Down(name string) error {
	s, err := l.server(name)
	if err == nil {
		s.down()
	}
	return err
}

// Up makes a host that is down answer again.
func (l *Lab) Up(name string) error {
	s, err := l.server(name)
	if err != nil {
		return err
	}
	if err := s.up(); err != nil {
		return fmt.Errorf("sshpooltest: %s: %w", name, err)
	}
	return nil
}

func (l *Lab) server(name string) (*server, error) {
	if l.servers[name] == nil {
		return nil, fmt.Errorf("sshpooltest: the lab has no host %q", name)
	}
	return l.servers[name], nil
}

// Close stops every node of every owner, on hosts that are down too, then the servers, and
// removes the lab's files. If a node cannot be stopped the files stay, as its only record.
// Later calls return the same result.
func (l *Lab) Close() error { return l.close() }
