package transport

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

func TestIncludeMatchAndTokensReachTheHost(t *testing.T) {
	bothTransports(t, func(_ *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{})
		f.write("keys/"+f.User+"@127.0.0.1", f.read(f.KeyFile))
		f.write("conf.d/lab.conf", "Host 1\nHostName 127.0.0.%h\n")
		f.works(f.configured("1",
			"Include "+f.path("conf.d/*.conf"),
			`Match exec "false"`, "Port 1",
			`Match exec "test %n = 1" user `+f.User, fmt.Sprint("Port ", s.Port),
			"Match final host 127.0.0.1", "IdentityFile "+f.path("keys/%r@%h"),
		))
	})
}

func TestTheInventoryWinsOverTheConfig(t *testing.T) {
	bothTransports(t, func(_ *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{})
		dest := f.at("a", s.Port)
		dest.Config = f.configured("a", hostBlock("a", 1), "User nobody", "IdentityFile /missing", "UserKnownHostsFile /missing").Config
		f.works(dest)
	})
}

func TestABrokenConfigIsReportedInSSHsWords(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		assert.Contains(t, f.fails(f.configured("a", "Prot 22"), StepConfig).Error(), "line 1: Bad configuration option: prot")

		dest := f.configured("a", `Match exec "sleep 600"`)
		dest.Timeout = 200 * time.Millisecond
		assert.Contains(t, f.fails(dest, StepConfig).Error(), "ssh -G took more than 200ms")
	})
}

func TestAChangedConfigIsReadAgain(t *testing.T) {
	f := newFixture(t)
	s := f.Start(sshdlab.Options{})
	stopped := f.Start(sshdlab.Options{})
	stopped.Stop()
	f.fails(f.configured(s.Host, fmt.Sprint("Port  ", stopped.Port)), StepConnect)
	f.works(f.configured(s.Host, fmt.Sprint("Port ", s.Port)))
}

func TestAMasterWithoutSSH(t *testing.T) {
	f := newFixture(t)
	dest := f.dest(f.Start(sshdlab.Options{}))
	f.dialer.resolver.ssh = func() (string, error) { return "", exec.ErrNotFound }
	f.works(dest)
	dest.Config = ""
	f.works(dest)
	dest.Config = f.write("config", "")
	assert.Contains(t, f.fails(dest, StepConfig).Fix, "install the OpenSSH client")
	dest.Config, dest.OpenSSH = "none", true
	assert.Contains(t, f.fails(dest, StepConfig).Fix, "transport: builtin")
}

// countSSH returns how often the Dialer has run ssh since.
func (f *fixture) countSSH() func() int {
	count := f.write("count", "")
	wrapper := f.write("counting-ssh", "#!/bin/sh\necho >>"+count+"\nexec ssh \"$@\"\n")
	require.NoError(f.t, os.Chmod(wrapper, 0o700))
	f.dialer.resolver.ssh = func() (string, error) { return wrapper, nil }
	return func() int { return len(f.read(count)) }
}

func TestHostsThatTheConfigCannotTellApartShareOneRunOfSSH(t *testing.T) {
	f := newFixture(t)
	runs := f.countSSH()
	dest := f.configured("", "Host github.com", "HostName ssh.github.com", "Host gpu*", "User ml",
		"Match final all", "ControlPath ~/.ssh/%C", "ProxyCommand nc %h %p")
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			dest := dest
			dest.Hostname, dest.Port = fmt.Sprint([]string{"cpu", "gpu"}[i%2], i), 1000+i
			r, err := f.dialer.resolver.route(t.Context(), dest)
			if assert.NoError(t, err) {
				assert.Equal(t, fmt.Sprint("nc ", dest.Hostname, " ", dest.Port), r.proxyCommand)
				assert.Equal(t, i%2 == 1, r.user == "ml")
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 2, runs())
}

func TestTheDefaultsAndTokensAreThoseOfSSH(t *testing.T) {
	rs := newResolver(NewDialer(Options{}).log)
	dest := Destination{Hostname: "Gpu1", Config: "none", Timeout: patient}
	a, _, err := rs.ask(t.Context(), dest)
	require.NoError(t, err)
	want, got := a.settings(dest, rs.local()), defaultAnswer(dest).settings(dest, rs.local())
	assert.Subset(t, want.identityFiles, got.identityFiles)
	assert.Equal(t, []any{want.host, want.user, want.port, want.userKnownHosts, want.defaultIdentities},
		[]any{got.host, got.user, got.port, got.userKnownHosts, got.defaultIdentities})

	// ssh -G expands a ControlPath, and leaves an IdentityFile to us.
	const path = "~/%%-%C-%d-%h-%i-%k-%L-%l-%n-%p-%r-%u-${PATH_PART}"
	t.Setenv("PATH_PART", "x")
	f := newFixture(t)
	dest = f.configured("a", hostBlock("a", 2200), "User ada", "ControlPath "+path, "IdentityFile "+path)
	a, _, err = rs.ask(t.Context(), dest)
	require.NoError(t, err)
	assert.Equal(t, a["controlpath"], a.settings(dest, rs.local()).identityFiles)
}
