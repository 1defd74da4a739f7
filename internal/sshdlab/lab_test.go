package sshdlab_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pool/pool/internal/sshdlab"
)

func dial(t *testing.T, lab *sshdlab.Lab, account, host string, port int) (*ssh.Client, error) {
	t.Helper()
	text, err := os.ReadFile(lab.KeyFile)
	require.NoError(t, err)
	key, err := ssh.ParsePrivateKey(text)
	require.NoError(t, err)
	known, err := knownhosts.New(lab.KnownHosts)
	require.NoError(t, err)
	client, err := ssh.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(port)),
		&ssh.ClientConfig{
			User: account, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
			HostKeyCallback: known, HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
		})
	if err == nil {
		t.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

func run(t *testing.T, lab *sshdlab.Lab, s *sshdlab.Server, account, command string) string {
	t.Helper()
	client, err := dial(t, lab, account, s.Host, s.Port)
	require.NoError(t, err, s.Log())
	session, err := client.NewSession()
	require.NoError(t, err)
	out, err := session.CombinedOutput(command)
	require.NoError(t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

const detach = "setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $!"

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestEachServerHasItsOwnHomeAndEnvironment(t *testing.T) {
	lab := sshdlab.New(t)
	for _, s := range lab.StartMany(3, sshdlab.Options{Env: []string{"GREETING=a b"}}) {
		assert.Equal(t, s.Home+" a b", run(t, lab, s, lab.User, `echo "$HOME $GREETING"`))
	}
}

func TestTheLoginShellCanBeChosen(t *testing.T) {
	lab, zsh := sshdlab.New(t), sshdlab.Extra(t, "zsh")
	s := lab.Start(sshdlab.Options{Shell: zsh})
	assert.Equal(t, zsh+" zsh", run(t, lab, s, lab.User, `echo $SHELL $ZSH_NAME`))
}

func TestOtherAccountsLogInWithTheLabsKey(t *testing.T) {
	lab := sshdlab.New(t)
	s := lab.Start(sshdlab.Options{Accounts: []string{"ada"}})
	assert.Equal(t, fmt.Sprint(sshdlab.FirstUID, " ", s.HomeOf("ada")), run(t, lab, s, "ada", `echo $(id -u) $HOME`))
}

func TestDropbearServesLikeSSHD(t *testing.T) {
	lab := sshdlab.New(t)
	s := lab.Start(sshdlab.Options{Dropbear: true, Env: []string{"A=b"}})
	assert.Equal(t, s.Home+" b", run(t, lab, s, lab.User, `echo $HOME $A`))
}

func TestAWrapperRunsTheServer(t *testing.T) {
	lab := sshdlab.New(t)
	s := lab.Start(sshdlab.Options{Wrapper: []string{"sh", "-c", `umask 027; "$@"; exit`, "sh"}})
	assert.Equal(t, "0027", run(t, lab, s, lab.User, "umask"))
	s.Restart()
	assert.Equal(t, "0027", run(t, lab, s, lab.User, "umask"))
}

func TestStopDropsConnectionsAndSparesDetachedProcesses(t *testing.T) {
	lab := sshdlab.New(t)
	s := lab.Start(sshdlab.Options{})
	pid := run(t, lab, s, lab.User, detach)
	client, err := dial(t, lab, lab.User, s.Host, s.Port)
	require.NoError(t, err)

	s.Stop()
	require.Error(t, client.Wait())
	_, err = dial(t, lab, lab.User, s.Host, s.Port)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	assert.True(t, alive(pid))

	s.Reinstall()
	_, err = dial(t, lab, lab.User, s.Host, s.Port)
	require.ErrorContains(t, err, "key mismatch")
}

func TestDetachedProcessesEndWithTheTest(t *testing.T) {
	var pid string
	t.Run("lab", func(t *testing.T) {
		lab := sshdlab.New(t)
		pid = run(t, lab, lab.Start(sshdlab.Options{}), lab.User, detach)
	})
	assert.Eventually(t, func() bool { return !alive(pid) }, time.Minute, 5*time.Millisecond)
}

func TestAKilledTestBinaryLeavesNoProcess(t *testing.T) {
	if os.Getenv("SSHDLAB_VICTIM") != "" {
		lab := sshdlab.New(t)
		s := lab.Start(sshdlab.Options{})
		fmt.Println(s.Addr(), run(t, lab, s, lab.User, detach))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "SSHDLAB_VICTIM=1", "TMPDIR="+t.TempDir())
	_, err := victim.StdinPipe()
	require.NoError(t, err)
	out, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	var addr, pid string
	_, err = fmt.Fscan(out, &addr, &pid)
	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())
	require.NoError(t, err)

	assert.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil && !alive(pid)
	}, time.Minute, 5*time.Millisecond)
}

func TestProxyFaults(t *testing.T) {
	lab := sshdlab.New(t)
	s := lab.Start(sshdlab.Options{})
	connect := func(t *testing.T, p *sshdlab.Proxy) net.Conn {
		t.Helper()
		conn, err := net.Dial("tcp", net.JoinHostPort(p.Host, strconv.Itoa(p.Port)))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}

	t.Run("cut after a number of bytes, once", func(t *testing.T) {
		p := lab.Proxy(s)
		p.CutAfter(sshdlab.ToClient, 7)
		got, _ := io.ReadAll(connect(t, p))
		assert.Equal(t, "SSH-2.0", string(got))
		_, err := dial(t, lab, lab.User, p.Host, p.Port)
		require.NoError(t, err)
	})
	t.Run("cut on a predicate", func(t *testing.T) {
		p := lab.Proxy(s)
		p.CutWhen(func(d sshdlab.Direction, _ []byte) bool { return d == sshdlab.ToServer })
		_, err := dial(t, lab, lab.User, p.Host, p.Port)
		require.Error(t, err)
		assert.Zero(t, p.Passed(sshdlab.ToServer))
	})
	t.Run("delay, then cut now", func(t *testing.T) {
		p := lab.Proxy(s)
		p.Delay(sshdlab.ToClient, 5*time.Millisecond)
		client, err := dial(t, lab, lab.User, p.Host, p.Port)
		require.NoError(t, err)
		p.Cut()
		require.Error(t, client.Wait())
	})
	t.Run("silence hides even the server's end", func(t *testing.T) {
		p := lab.Proxy(s)
		conn := connect(t, p)
		_, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		p.Silence()
		s.Restart()
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		_, err = io.ReadAll(conn)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	})
}

func BenchmarkStart32(b *testing.B) {
	for b.Loop() {
		sshdlab.New(b).StartMany(32, sshdlab.Options{})
	}
}
