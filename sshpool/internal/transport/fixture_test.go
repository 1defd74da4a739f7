package transport

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pool/pool/internal/sshdlab"
)

func TestMain(m *testing.M) {
	// The developer's own agent and askpass program have no part in the tests.
	for _, name := range []string{"SSH_AUTH_SOCK", "SSH_ASKPASS", "SSH_ASKPASS_REQUIRE", "DISPLAY", "WAYLAND_DISPLAY"} {
		_ = os.Unsetenv(name)
	}
	goleak.VerifyTestMain(m)
}

// patient is a timeout that no test is meant to reach.
const patient = time.Minute

// fixture is a lab and a Dialer whose home is the lab's folder.
type fixture struct {
	*sshdlab.Lab
	t       *testing.T
	dialer  *Dialer
	openSSH bool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{Lab: sshdlab.New(t), t: t}
	f.useDialer(Options{})
	return f
}

// bothTransports runs a test with each client.
func bothTransports(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Helper()
	for _, name := range []string{"builtin", "openssh"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.openSSH = name == "openssh"
			test(t, f)
		})
	}
}

func (f *fixture) useDialer(options Options) {
	d := NewDialer(options)
	local := currentAccount()
	local.home = f.Dir
	d.resolver.local = func() localAccount { return local }
	f.t.Cleanup(func() { require.NoError(f.t, d.Close()) })
	f.dialer = d
}

// Start leaves out the key exchange that would have ssh spend most of the tests' time.
func (f *fixture) Start(options sshdlab.Options) *sshdlab.Server {
	f.t.Helper()
	return f.StartMany(1, options)[0]
}

func (f *fixture) StartMany(n int, options sshdlab.Options) []*sshdlab.Server {
	f.t.Helper()
	options.Config = append([]string{"KexAlgorithms -sntrup*"}, options.Config...)
	return f.Lab.StartMany(n, options)
}

// at is a destination that names everything itself.
func (f *fixture) at(host string, port int) Destination {
	return Destination{
		Name: "gpu03", Hostname: host, Port: port, User: f.User, KeyFile: f.KeyFile, KnownHosts: f.KnownHosts,
		Config: "none", OpenSSH: f.openSSH, Timeout: patient,
	}
}

func (f *fixture) dest(s *sshdlab.Server) Destination { return f.at(s.Host, s.Port) }

// configured is a destination that leaves everything to an ssh config of these lines.
// Unless they say otherwise, the lab's key and known_hosts are used.
func (f *fixture) configured(alias string, lines ...string) Destination {
	text := strings.Join(lines, "\n") + "\nHost *\nUserKnownHostsFile " + f.KnownHosts + "\nGlobalKnownHostsFile /dev/null\nUpdateHostKeys no\n"
	if !strings.Contains(text, "IdentityFile") {
		text += "IdentityFile " + f.KeyFile + "\n"
	}
	return Destination{Name: alias, Hostname: alias, Config: f.write("ssh_config", text), OpenSSH: f.openSSH, Timeout: patient}
}

// hostBlock is the ssh config for an alias of a port on loopback.
func hostBlock(alias string, port int) string {
	return fmt.Sprintf("Host %s\nHostName 127.0.0.1\nPort %d", alias, port)
}

func (f *fixture) path(name string) string { return filepath.Join(f.Dir, name) }

func (f *fixture) write(name, text string) string {
	f.t.Helper()
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	require.NoError(f.t, os.WriteFile(f.path(name), []byte(text), 0o600))
	return f.path(name)
}

func (f *fixture) read(path string) string {
	f.t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(f.t, err)
	return string(text)
}

// command runs one of OpenSSH's tools.
func (f *fixture) command(argv ...string) string {
	f.t.Helper()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	require.NoError(f.t, err, "%s", out)
	return string(out)
}

// run returns a command's output.
func (f *fixture) run(dest Destination, command string) (string, error) {
	stream, err := f.dialer.Open(f.t.Context(), dest, command)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	out, err := io.ReadAll(stream)
	return strings.TrimSpace(string(out)), err
}

func (f *fixture) open(dest Destination, command string) Stream {
	f.t.Helper()
	stream, err := f.dialer.Open(f.t.Context(), dest, command)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = stream.Close() })
	return stream
}

func (f *fixture) works(dest Destination) {
	f.t.Helper()
	out, err := f.run(dest, "echo ok")
	require.NoError(f.t, err)
	require.Equal(f.t, "ok", out)
}

// fails requires a failure at a step, and that nothing ran.
func (f *fixture) fails(dest Destination, step Step) *Error {
	f.t.Helper()
	_, err := f.run(dest, "touch "+f.path("ran"))
	var e *Error
	require.ErrorAs(f.t, err, &e)
	require.Equal(f.t, step, e.Step, e.Error())
	require.NoFileExists(f.t, f.path("ran"))
	return e
}

// echoes requires a stream of cat to be alive.
func echoes(t *testing.T, stream Stream) {
	t.Helper()
	_, err := io.WriteString(stream, "ping")
	require.NoError(t, err)
	reply := make([]byte, 4)
	_, err = io.ReadFull(stream, reply)
	require.NoError(t, err)
	require.Equal(t, "ping", string(reply))
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patient, 2*time.Millisecond)
}
