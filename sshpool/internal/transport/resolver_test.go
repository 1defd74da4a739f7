package transport

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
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
		target := f.at("a", s.Port)
		target.Config = f.configured("a", hostBlock("a", 1), "User nobody", "IdentityFile /missing", "UserKnownHostsFile /missing").Config
		f.works(target)
	})
}

func TestABrokenConfigIsReportedInSSHsWords(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		assert.Contains(t, f.fails(f.configured("a", "Prot 22"), StepConfig).Error(), "line 1: Bad configuration option: prot")

		target := f.configured("a", `Match exec "sleep 600"`)
		target.Timeout = 200 * time.Millisecond
		assert.Contains(t, f.fails(target, StepConfig).Error(), "ssh -G took more than 200ms")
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
	target := f.target(f.Start(sshdlab.Options{}))
	f.dialer.resolver.ssh = func() (string, error) { return "", exec.ErrNotFound }
	f.works(target)
	target.Config = ""
	f.works(target)
	target.Config = f.write("config", "")
	assert.Contains(t, f.fails(target, StepConfig).Fix, "install the OpenSSH client")
	target.Config, target.OpenSSH = "none", true
	assert.Contains(t, f.fails(target, StepConfig).Fix, "transport: builtin")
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
	target := f.configured("", "Host github.com", "HostName ssh.github.com", "Host gpu*", "User ml",
		"Match final all", "ControlPath ~/.ssh/%C", "ProxyCommand nc %h %p")
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			target := target
			target.Hostname, target.Port = fmt.Sprint([]string{"cpu", "gpu"}[i%2], i), 1000+i
			r, err := f.dialer.resolver.route(t.Context(), target)
			if assert.NoError(t, err) {
				assert.Equal(t, fmt.Sprint("nc ", target.Hostname, " ", target.Port), r.proxyCommand)
				assert.Equal(t, i%2 == 1, r.user == "ml")
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 2, runs())
}

func generateConfig(random *rand.Rand, include string) string {
	headers := []string{
		"Host *", "Host gpu*", "Host gpu1 cpu1", "host=cpu?", "Host * !gpu2", "\tHOST\tgpu2 # cpu2", "Host 10.*", "Host *.lab", "Host GPU1",
		"Host !cpu1", "Match all", "Match final all",
	}
	rare := []string{"Match host gpu1.lab,cpu2", "Match user ada", `Match exec "test %h = gpu2"`, "Match originalhost cpu*", `Host "gpu1"`}
	personal := []string{"HostName %h.lab", "HostName gpu1", "IdentityFile /k/%h-%r", "CertificateFile /c/%n", "UserKnownHostsFile /k/%h /k/all", "IdentityAgent /a/%p"}
	lines := []string{
		"User ada", "User=bob", "Port 2200", "Port 2201", "IdentityFile ~/one", "HostKeyAlias all", "ProxyCommand nc %h %p", "ProxyJump j",
		"IdentitiesOnly yes", "UserKnownHostsFile /k/plain", "StrictHostKeyChecking accept-new",
		"HashKnownHosts yes", "Ciphers aes256-ctr", "ControlPath /m/%C", "# Host cpu2", include,
	}
	var text strings.Builder
	for range 12 {
		from := lines
		switch n := random.IntN(80); {
		case n == 0:
			from = rare
		case n < 8:
			from = personal
		case n < 36:
			from = headers
		}
		text.WriteString(from[random.IntN(len(from))] + "\n")
	}
	return text.String()
}

func TestSharedAnswersEqualThoseOfSSHOnGeneratedConfigs(t *testing.T) {
	f := newFixture(t)
	runs := f.countSSH()
	direct, lookups := newResolver(f.dialer.log), 0
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		included := f.write(fmt.Sprint("included", seed), generateConfig(random, ""))
		config := f.write(fmt.Sprint("config", seed), generateConfig(random, "Include "+included))
		hosts := []string{"gpu1", "gpu2", "gpu3", "gpu4", "GPU1", "cpu1", "cpu2", "cpu3", "10.0.0.1", "10.0.0.2", "10.3", "a.lab"}
		for _, i := range random.Perm(len(hosts)) {
			target := Target{Hostname: hosts[i], Config: config, Timeout: patient}
			if seed%3 == 0 {
				target.Port, target.User = 3000+i, []string{"ada", "eve"}[i%2]
			}
			want, _, err := direct.ask(t.Context(), target)
			require.NoError(t, err)
			got, err := f.dialer.resolver.resolve(t.Context(), target)
			require.NoError(t, err)
			lookups++

			essence := func(a answer) settings {
				s := a.settings(target, direct.local())
				s.answer = anonymous(a)
				delete(s.answer, "port")
				delete(s.answer, "user")
				return s
			}
			require.Equal(t, essence(want), essence(got), "%s in:\n%s\nwhich includes:\n%s", hosts[i], f.read(config), f.read(included))
		}
	}
	assert.Less(t, runs(), lookups*9/10, "too few answers were shared for this to test anything")
}

func TestTheDefaultsAndTokensAreThoseOfSSH(t *testing.T) {
	rs := newResolver(NewDialer(Options{}).log)
	target := Target{Hostname: "Gpu1", Config: "none", Timeout: patient}
	a, _, err := rs.ask(t.Context(), target)
	require.NoError(t, err)
	want, got := a.settings(target, rs.local()), defaultAnswer(target).settings(target, rs.local())
	assert.Subset(t, want.identityFiles, got.identityFiles)
	assert.Equal(t, []any{want.host, want.user, want.port, want.userKnownHosts, want.defaultIdentities},
		[]any{got.host, got.user, got.port, got.userKnownHosts, got.defaultIdentities})

	// ssh -G expands a ControlPath, and leaves an IdentityFile to us.
	const path = "~/%%-%C-%d-%h-%i-%k-%L-%l-%n-%p-%r-%u-${PATH_PART}"
	t.Setenv("PATH_PART", "x")
	f := newFixture(t)
	target = f.configured("a", hostBlock("a", 2200), "User ada", "ControlPath "+path, "IdentityFile "+path)
	a, _, err = rs.ask(t.Context(), target)
	require.NoError(t, err)
	assert.Equal(t, a["controlpath"], a.settings(target, rs.local()).identityFiles)
}
