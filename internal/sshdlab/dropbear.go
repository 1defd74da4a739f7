package sshdlab

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// dropbearCommand puts the keys where and how Dropbear wants them, and returns the command that runs it.
func (s *Server) dropbearCommand() []string {
	tb := s.lab.tb
	authorized, err := os.ReadFile(s.lab.authorizedKeys())
	require.NoError(tb, err)
	require.NoError(tb, os.MkdirAll(filepath.Join(s.Home, ".ssh"), 0o700))
	s.lab.write(filepath.Join(s.Home, ".ssh", "authorized_keys"), string(authorized))

	// -e hands sessions the server's environment, which has the lab's mark.
	argv := []string{Extra(tb, "dropbear"), "-F", "-E", "-e", "-s", "-m", "-p", s.Addr(), "-P", filepath.Join(s.Dir, "pid")}
	for _, kind := range s.options.HostKeys {
		converted := s.HostKeyFile(kind) + ".dropbear"
		out, err := exec.Command(Extra(tb, "dropbearconvert"), "openssh", "dropbear", s.HostKeyFile(kind), converted).CombinedOutput()
		require.NoError(tb, err, "%s", out)
		argv = append(argv, "-r", converted)
	}
	return argv
}
