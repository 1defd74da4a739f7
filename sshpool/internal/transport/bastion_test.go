package transport

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

// behind is a destination that is reached through a bastion on the given port.
func (f *fixture) behind(bastionPort, port int, lines ...string) Destination {
	return f.configured("inner", append([]string{hostBlock("inner", port), "ProxyJump gate", hostBlock("gate", bastionPort)}, lines...)...)
}

// openAtOnce requires that many simultaneous logins all succeed.
func (f *fixture) openAtOnce(targets []Destination) {
	var wg sync.WaitGroup
	for _, dest := range targets {
		wg.Go(func() {
			out, err := f.run(dest, "echo ok")
			assert.NoError(f.t, err)
			assert.Equal(f.t, "ok", out)
		})
	}
	wg.Wait()
}

func TestAChainOfBastionsIsPassedInOrder(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		inner := f.Start(sshdlab.Options{})
		second := f.Start(sshdlab.Options{Config: []string{"PermitOpen " + inner.Addr()}})
		first := f.Start(sshdlab.Options{Config: []string{"PermitOpen " + second.Addr()}})
		f.works(f.configured("inner", hostBlock("inner", inner.Port), fmt.Sprintf("ProxyJump first,%s@%s", f.User, second.Addr()), hostBlock("first", first.Port)))
		f.useDialer(Options{})
		f.works(f.behind(second.Port, inner.Port, "ProxyJump first", hostBlock("first", first.Port)))
		assert.Equal(t, 2, strings.Count(first.Log(), "Accepted publickey"))
		assert.Equal(t, 2, strings.Count(second.Log(), "Accepted publickey"))
	})
}

func TestTheInventorysKeyAndKnownHostsServeTheBastionToo(t *testing.T) {
	bothTransports(t, func(_ *testing.T, f *fixture) {
		servers := f.StartMany(2, sshdlab.Options{})
		dest := f.behind(servers[0].Port, servers[1].Port, "Host *", "IdentityFile /missing", "UserKnownHostsFile /missing")
		dest.KeyFile = f.write(`100%h "it's"/key`, f.read(f.KeyFile))
		dest.KnownHosts = f.write(`100%h "it's"/known`, f.read(f.KnownHosts))
		f.works(dest)
	})
}

func TestManyHostsShareOneConnectionToABastion(t *testing.T) {
	f := newFixture(t)
	gate := f.Proxy(f.Start(sshdlab.Options{Config: []string{"MaxSessions 1"}}))
	var targets []Destination
	dest := f.behind(gate.Port, 1)
	for _, s := range f.StartMany(24, sshdlab.Options{}) {
		dest.Port = s.Port
		targets = append(targets, dest)
	}
	f.openAtOnce(targets)
	assert.Equal(t, 1, gate.Accepted())
}

func TestABastionIsVerifiedLikeAnyHost(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		servers := f.StartMany(2, sshdlab.Options{})
		servers[0].Reinstall()
		e := f.fails(f.behind(servers[0].Port, servers[1].Port, "StrictHostKeyChecking no"), StepHostKey)
		assert.Regexp(t, `(?i)^bastion gate: host key`, e.Error())
		assert.NotContains(t, servers[0].Log(), "publickey")
	})
}

func TestAFailureBehindABastionSaysWhoseItIs(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		gate, inner := f.Start(sshdlab.Options{}), f.Start(sshdlab.Options{})
		closed := f.Start(sshdlab.Options{Config: []string{"AllowTcpForwarding no"}})
		assert.EqualError(t, f.fails(f.behind(closed.Port, inner.Port), StepConnect).Err, "bastion gate does not forward connections")

		inner.Stop()
		assert.EqualError(t, f.fails(f.behind(gate.Port, inner.Port), StepConnect).Err, "connection refused")
		assert.Regexp(t, `(?i)^bastion gate: .*connection refused`, f.fails(f.behind(inner.Port, gate.Port), StepConnect).Error())

		dest := f.behind(gate.Port, 22)
		dest.Hostname = "no..such"
		dest.Config = f.configured("", "Host no*", "ProxyJump gate", hostBlock("gate", gate.Port)).Config
		f.fails(dest, StepName)

		assert.Contains(t, f.fails(f.configured("a", "ProxyJump b"), StepConfig).Error(), "ump")
	})
}

func TestASilentBastionIsDroppedAndDialledAgain(t *testing.T) {
	f := newFixture(t)
	gate, inner := f.Proxy(f.Start(sshdlab.Options{})), f.Start(sshdlab.Options{})
	dest := f.behind(gate.Port, inner.Port)
	dest.Timeout = time.Second
	var closed, abandoned Stream
	for _, stream := range []*Stream{&closed, &abandoned} {
		eventually(t, func() bool { // A busy machine may need more than one try to meet the timeout.
			*stream, _ = f.dialer.Open(t.Context(), dest, "cat")
			return *stream != nil
		})
	}

	gate.Silence()
	closeUnblocks(t, closed, closed)
	_, _ = io.ReadAll(abandoned)
	gate.Resume()
	eventually(t, func() bool {
		out, _ := f.run(dest, "echo ok")
		return out == "ok"
	})
}

func TestAHostKeyIsFetchedThroughABastion(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		dest := f.behind(f.Start(sshdlab.Options{}).Port, f.Start(sshdlab.Options{Untrusted: true}).Port)
		assert.Contains(t, f.fails(dest, StepHostKey).Fix, "pool trust inner")
		require.NoError(t, f.dialer.Trust(t.Context(), dest, f.hostKey(dest, KeyUnknown), false))
		f.works(dest)
	})
}

func TestAProxyCommandCarriesTheConnectionAndEndsWithIt(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		t.Setenv("SHELL", "/bin/sh")
		gate, inner := f.Start(sshdlab.Options{}), f.Start(sshdlab.Options{})
		script := f.write("proxy", fmt.Sprintf("sleep 600 >/dev/null 2>&1 &\necho $! >%s\nexec ssh -F %s -W $1:$2 gate", f.path("pid"), f.path("ssh_config")))
		dest := f.configured("inner", hostBlock("inner", inner.Port), "ProxyCommand sh "+script+" %h %p", hostBlock("gate", gate.Port))
		f.works(dest)
		eventually(t, func() bool {
			stat, err := os.ReadFile("/proc/" + strings.TrimSpace(f.read(f.path("pid"))) + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
		f.hostKey(dest, KeyKnown)

		f.write("proxy", "echo the VPN is down >&2")
		assert.Contains(t, f.fails(dest, StepConnect).Error(), "the VPN is down")
	})
}
