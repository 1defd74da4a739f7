package sshdlab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// FirstUID is the uid and gid of the first of [Options.Accounts]. The others follow it.
const FirstUID = 61001

// mountAccounts shows the server, and nothing else, the passwd file $1. As root sshd also
// insists on a folder that only its package would have made.
const mountAccounts = `set -e
mount -n --bind "$1" /etc/passwd
if [ "$(id -u)" = 0 ] && [ ! -d /run/sshd ]; then
	mount -n -t tmpfs -o mode=755 tmpfs /run
	mkdir -m 755 /run/sshd
fi
shift
exec "$@"`

// HomeOf is the home of one of [Options.Accounts].
func (s *Server) HomeOf(account string) string { return filepath.Join(s.Dir, "home-"+account) }

// privateAccounts returns a command prefix that gives the server a passwd file of its own,
// or nil if it can do without.
func (s *Server) privateAccounts() []string {
	tb, root := s.lab.tb, os.Geteuid() == 0
	if len(s.options.Accounts) > 0 && !root {
		tb.Helper()
		NotTried(tb, "several accounts on one host (needs root)")
	}
	needed := s.options.Shell != "" || s.options.Dropbear || len(s.options.Accounts) > 0
	if !needed && !root {
		return nil
	}
	unshare := []string{"unshare", "--mount"}
	if !root {
		unshare = append(unshare, "--map-current-user", "--keep-caps")
	}
	if err := exec.Command(unshare[0], append(unshare[1:], "true")...).Run(); err != nil {
		if needed {
			NotTried(tb, "other login shells, accounts and Dropbear (needs mount namespaces)")
		}
		require.DirExists(tb, "/run/sshd", "as root without mount namespaces, sshd needs /run/sshd and the account sshd: install openssh-server, or test as an ordinary user")
		return nil
	}

	passwd := filepath.Join(s.Dir, "passwd")
	s.lab.write(passwd, s.passwd())
	prefix := slices.Concat(unshare, []string{"sh", "-c", mountAccounts, "sh", passwd})
	if !root { // The capabilities were for the mount alone.
		prefix = append(prefix, "setpriv", "--inh-caps=-all", "--ambient-caps=-all")
	}
	return prefix
}

func (s *Server) passwd() string {
	tb, me := s.lab.tb, s.lab.account
	shell := cmp.Or(s.options.Shell, findProgram("bash"), "/bin/sh")
	var text strings.Builder
	fmt.Fprintf(&text, "%s:*:%s:%s::%s:%s\n", me.Username, me.Uid, me.Gid, s.Home, shell)
	for i, name := range s.options.Accounts {
		id := FirstUID + i
		require.NoError(tb, os.Mkdir(s.HomeOf(name), 0o700))
		require.NoError(tb, os.Chown(s.HomeOf(name), id, id))
		fmt.Fprintf(&text, "%s:*:%d:%d::%s:%s\n", name, id, id, s.HomeOf(name), shell)
	}
	system, err := os.ReadFile("/etc/passwd")
	require.NoError(tb, err)
	for line := range strings.Lines(string(system)) {
		if !strings.HasPrefix(line, me.Username+":") && !strings.HasPrefix(line, "sshd:") {
			text.WriteString(line)
		}
	}
	fmt.Fprintf(&text, "sshd:*:%d:65534::/run/sshd:/usr/sbin/nologin\n", FirstUID-1)
	return text.String()
}
