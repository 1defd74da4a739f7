package sshdlab

import (
	"crypto/rand"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Lab is a client key, a known_hosts file, and the servers that go with them.
// All of it ends with the test, as does every process that was started through a server.
type Lab struct {
	// Dir holds everything. Its path is short enough for Unix sockets.
	Dir string
	// User is the account that runs the test, which every server admits.
	User string
	// KeyFile is a private key that every server admits.
	KeyFile string
	// KnownHosts has the keys of every server and proxy that was not started as Untrusted.
	KnownHosts string

	tb      testing.TB
	account *user.User
	sshd    sshd
	mark    string // in the environment of every session

	mu sync.Mutex // guards appends
}

// New makes an empty lab. It fails the test if there is no sshd.
func New(tb testing.TB) *Lab {
	tb.Helper()
	account, err := user.Current()
	require.NoError(tb, err)
	dir, err := os.MkdirTemp("", "sshdlab-") //nolint:usetesting // tb.TempDir is too long for sockets, and closed to other accounts.
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, os.RemoveAll(dir)) })
	require.NoError(tb, os.Chmod(dir, 0o755))

	l := &Lab{
		Dir:        dir,
		User:       account.Username,
		KeyFile:    filepath.Join(dir, "id_ed25519"),
		KnownHosts: filepath.Join(dir, "known_hosts"),
		tb:         tb,
		account:    account,
		sshd:       findSSHD(tb),
		mark:       "SSHDLAB=" + rand.Text(),
	}
	l.startSweeper()
	l.Authorize(NewKey(tb, Ed25519, l.KeyFile, "").PublicKey())
	l.write(l.KnownHosts, "")
	return l
}

// Authorize makes every server admit a key. Dropbear admits those given before it started.
func (l *Lab) Authorize(key ssh.PublicKey) {
	l.append(l.authorizedKeys(), string(ssh.MarshalAuthorizedKey(key)))
}

// KnownHostsLine is the line, with its newline, that records a key for a host and port.
func KnownHostsLine(host string, port int, key ssh.PublicKey) string {
	return knownhosts.Line([]string{"[" + host + "]:" + strconv.Itoa(port)}, key) + "\n"
}

func (l *Lab) trust(host string, port int, keys []ssh.PublicKey) {
	var lines strings.Builder
	for _, key := range keys {
		lines.WriteString(KnownHostsLine(host, port, key))
	}
	l.append(l.KnownHosts, lines.String())
}

func (l *Lab) authorizedKeys() string { return filepath.Join(l.Dir, "authorized_keys") }

func (l *Lab) write(path, text string) {
	require.NoError(l.tb, os.WriteFile(path, []byte(text), 0o644))
}

func (l *Lab) append(path, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	require.NoError(l.tb, err)
	defer f.Close()
	_, err = f.WriteString(text)
	require.NoError(l.tb, err)
}
