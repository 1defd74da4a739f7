package sshdlab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// sshd is an OpenSSH server program, and what it needs to run from where it lies.
type sshd struct {
	path    string
	env     []string
	config  []string
	version int // 902 for OpenSSH 9.2
}

// penaltiesSince is the first version that bans an address for failed logins.
const penaltiesSince = 908

var sshdVersion = regexp.MustCompile(`OpenSSH_(\d+)\.(\d+)`)

func findSSHD(tb testing.TB) sshd {
	tb.Helper()
	d := sshd{path: os.Getenv("POOL_TEST_SSHD")}
	root := filepath.Join(toolsDir(), "openssh")
	if fetched := filepath.Join(root, "usr/sbin/sshd"); d.path == "" && exists(fetched) {
		d.path = fetched
		d.env = []string{"LD_LIBRARY_PATH=" + filepath.Join(root, "libs")}
		for keyword, part := range map[string]string{"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"} {
			if path := filepath.Join(root, "usr/lib/openssh", part); exists(path) {
				d.config = append(d.config, fmt.Sprintf("%s %q", keyword, path))
			}
		}
	}
	if d.path = cmp.Or(d.path, findProgram("sshd")); d.path == "" {
		tb.Fatal("this test needs OpenSSH's sshd: run make test, which fetches one; or install openssh-server; or set POOL_TEST_SSHD")
	}

	// Versions that lack -V name themselves in the usage message.
	cmd := exec.Command(d.path, "-V")
	cmd.Env = d.env
	out, err := cmd.CombinedOutput()
	match := sshdVersion.FindSubmatch(out)
	require.NotNil(tb, match, "%s does not run as OpenSSH's sshd: %v: %s", d.path, err, out)
	major, _ := strconv.Atoi(string(match[1]))
	minor, _ := strconv.Atoi(string(match[2]))
	d.version = 100*major + minor
	return d
}

// sshdCommand writes the server's sshd_config and returns the command that serves it.
func (s *Server) sshdCommand() []string {
	l := s.lab
	env := append([]string{l.mark}, s.options.Env...)
	if !s.private {
		env = append(env, "HOME="+s.Home)
	}
	for i, pair := range env {
		env[i] = strconv.Quote(pair)
	}
	lines := []string{
		"ListenAddress " + s.Addr(),
		fmt.Sprintf("AuthorizedKeysFile %q", l.authorizedKeys()),
		"SetEnv " + strings.Join(env, " "),
		"PidFile none",
		"StrictModes no",
		"PasswordAuthentication no",
		"KbdInteractiveAuthentication no",
		"PermitUserRC no",
		"PrintMotd no",
		"UseDNS no",
		"MaxStartups 1000",
		"LogLevel VERBOSE",
	}
	for _, kind := range s.options.HostKeys {
		lines = append(lines, fmt.Sprintf("HostKey %q", s.HostKeyFile(kind)))
	}
	lines = append(lines, l.sshd.config...)
	if l.sshd.version >= penaltiesSince && !s.options.Penalties {
		lines = append(lines, "PerSourcePenalties no")
	}

	// The first value wins, so the test's lines go first; "Match all" would not end a Match block
	// of theirs for every keyword, so those go last.
	own, blocks := s.options.Config, []string(nil)
	for i, line := range own {
		if strings.HasPrefix(line, "Match ") {
			own, blocks = own[:i], own[i:]
			break
		}
	}
	path := filepath.Join(s.Dir, "sshd_config")
	l.write(path, strings.Join(own, "\n")+"\n"+strings.Join(append(lines, blocks...), "\n")+"\n")
	return []string{l.sshd.path, "-D", "-e", "-f", path}
}
