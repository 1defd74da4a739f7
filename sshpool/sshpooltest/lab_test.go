package sshpooltest_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/internal/transport"
	"github.com/pool/pool/sshpool/sshpooltest"
)

func TestMain(m *testing.M) {
	_ = os.Unsetenv("SSH_AUTH_SOCK")
	goleak.VerifyTestMain(m)
}

func newLab(t *testing.T, hosts ...sshpool.Host) *sshpooltest.Lab {
	t.Helper()
	lab, err := sshpooltest.New(hosts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, lab.Close()) })
	return lab
}

func target(lab *sshpooltest.Lab, i int) transport.Destination {
	c := lab.Config()
	return transport.Destination{
		Hostname: c.Hosts[i].Hostname, Port: c.Hosts[i].Port,
		User: c.SSH.User, KeyFile: c.SSH.KeyFile, KnownHosts: c.SSH.KnownHosts, Config: c.SSH.Config,
	}
}

func open(t *testing.T, target transport.Destination, command string) (transport.Stream, error) {
	t.Helper()
	dialer := transport.NewDialer(transport.Options{})
	t.Cleanup(func() { _ = dialer.Close() })
	return dialer.Open(t.Context(), target, command)
}

func run(t *testing.T, target transport.Destination, command string) string {
	t.Helper()
	stream, err := open(t, target, command)
	require.NoError(t, err)
	out, err := io.ReadAll(stream)
	require.NoError(t, err)
	return strings.TrimSpace(string(out))
}

func TestEachHostHasItsOwnHomeAndStateAndKeepsWhatWasDeclared(t *testing.T) {
	t.Setenv("MASTERS_OWN", "x")
	lab := newLab(t, sshpool.Host{Name: "a", CPU: 4}, sshpool.Host{Name: "b"})
	hosts := lab.Config().Hosts
	assert.Equal(t, 4, hosts[0].CPU)
	assert.NotEqual(t, hosts[0].StateDir, hosts[1].StateDir)
	assert.NotEqual(t, run(t, target(lab, 0), "cd; pwd"), run(t, target(lab, 1), "cd; pwd"))
	assert.Equal(t, "127.0.0.1", run(t, target(lab, 0), `set -- $SSH_CONNECTION; echo $3$MASTERS_OWN`))
}

func TestTheSystemsSSHCanLogIn(t *testing.T) {
	host := target(newLab(t, sshpool.Host{Name: "a"}), 0)
	host.OpenSSH = true
	assert.Equal(t, "ok", run(t, host, "echo ok"))
}

func TestOnlyTheLabsKeyIsAdmitted(t *testing.T) {
	host := target(newLab(t, sshpool.Host{Name: "a"}), 0)
	host.KeyFile = filepath.Join(t.TempDir(), "other")
	sshdlab.NewKey(t, sshdlab.Ed25519, host.KeyFile, "")
	_, err := open(t, host, "true")
	require.ErrorContains(t, err, "no key was accepted")
}

func TestAHostThatIsDownDropsAndRefusesConnectionsUntilItIsUp(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a"})
	stream, err := open(t, target(lab, 0), "cat")
	require.NoError(t, err)

	require.NoError(t, lab.Down("a"))
	_, _ = io.ReadAll(stream)
	_, err = open(t, target(lab, 0), "true")
	require.ErrorContains(t, err, "connection refused")

	require.NoError(t, lab.Up("a"))
	assert.Equal(t, "ok", run(t, target(lab, 0), "echo ok"))
	require.ErrorContains(t, lab.Down("z"), `no host "z"`)
}

func TestCloseEndsCommandsAndRemovesEveryFile(t *testing.T) {
	lab := newLab(t, sshpool.Host{Name: "a"})
	pid := run(t, target(lab, 0), `mkdir -p kept/x; chmod 500 kept; echo $$; exec sleep 600 >&- 2>&-`)
	require.NoError(t, lab.Close())
	assert.NoDirExists(t, "/proc/"+pid)
	assert.NoDirExists(t, filepath.Dir(lab.Config().SSH.KeyFile))
	require.ErrorContains(t, lab.Up("a"), "closed")
}

func TestHostsNeedNamesOfTheirOwn(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for _, hosts := range [][]sshpool.Host{nil, {{}}, {{Name: "a"}, {Name: "a"}}} {
		_, err := sshpooltest.New(hosts...)
		require.Error(t, err)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
