package transport

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var generatedConfigs = flag.Uint64("ssh.configs", 25, "how many generated ssh configs to hold against ssh -G")

// likeSSH resolves a destination, and holds the whole answer against that of ssh -G for it alone.
func (f *fixture) likeSSH(dest Destination, configs ...string) {
	f.t.Helper()
	dest.Timeout = patient
	want, _, wantErr := newResolver(f.dialer.log).ask(f.t.Context(), dest)
	got, err := f.dialer.resolver.resolve(f.t.Context(), dest)
	require.Equal(f.t, wantErr, err)
	for _, unused := range []string{"host", "controlpath"} {
		if got[unused] == nil {
			delete(want, unused)
		}
	}
	require.Equal(f.t, want, got, "%+v in:\n%s", dest, strings.Join(configs, "\nwhich includes:\n"))
}

func TestAliasesShareOneRunOfSSH(t *testing.T) {
	f := newFixture(t)
	runs := f.countSSH()
	for i := range 4 {
		f.write(fmt.Sprint("conf d/", i), fmt.Sprintf("Host h%d\n HostName 10.0.0.%[1]d\n Port 220%[1]d\n User u%[1]d\n IdentityFile /k/own\n", i))
	}
	config := f.write("config", strings.Join([]string{
		`Include "` + f.path("conf d/*") + `" /missing/*`, "Host h*", "HostName %h.lab", "Port 22", "User ml", "IdentityFile /k/lab",
		"Match final all", "Ciphers aes256-ctr",
	}, "\n"))
	for i := range 8 {
		f.likeSSH(Destination{Hostname: fmt.Sprint("h", i), Config: config})
	}
	assert.Equal(t, 2, runs(), "one for the included hosts, and one for the others")
}

func TestAHostThatIsItsOwnBastionIsRefusedAsBySSH(t *testing.T) {
	f := newFixture(t)
	config := f.write("config", "Host b\nHostName j\nHost a b\nProxyJump j\n")
	f.likeSSH(Destination{Hostname: "a", Config: config})
	f.likeSSH(Destination{Hostname: "b", Config: config})
}

func TestAnOutlineThatSSHContradictsIsNotUsedAgain(t *testing.T) {
	o := &outline{roots: [][]directive{{{keyword: "port", value: "2200"}}}}
	dest := Destination{Hostname: "a"}
	_, ok := o.read(dest)
	require.True(t, ok)
	said := answer{"hostname": {"a"}, "port": {"22"}}
	assert.Equal(t, said, o.keep(dest, said))
	_, ok = o.read(dest)
	assert.False(t, ok)
}

func generateConfig(random *rand.Rand, include string) string {
	headers := []string{
		"Host *", "Host gpu*", "Host gpu1 cpu1", "host=cpu?", "Host * !gpu2", "\tHOST\tgpu2 # cpu2", "Host 10.*", "Host *.lab", "Host GPU1",
		"Host !cpu1", "Host gpu3", "Host cpu3\r", "Host gpu1,gpu2", "Match all", "Match final all", "MATCH Canonical all",
	}
	rare := []string{"Match host gpu1.lab,cpu2", "Match user ada", `Match exec "test %h = gpu2"`, "Match originalhost cpu*", `Host "gpu1"`}
	odd := []string{
		"IdentityFile /k/%h-%r", "CertificateFile /c/%n", "UserKnownHostsFile /k/%h /k/all", "IdentityAgent /a/%p",
		"HostName Big.LAB", "HostName 10.3", `HostName "gpu4"`, "HostName a%%h", "HostName fd00:0::7", "HostName cpu1 # old",
		"Port 02202", "Port ssh", "Port 2203 # old", `User "a b"`, "User 'eve'", "User none",
	}
	own := []string{
		"HostName %h.lab", "HostName gpu1", "Hostname=10.0.0.9", "HostName fd00::7", "hostname j",
		"User ada", "User = bob", "Port 2200", "  port\t2201 ",
	}
	others := []string{
		"IdentityFile ~/one", "HostKeyAlias all", "ProxyCommand nc %h %p", "ProxyJump j", "IdentitiesOnly yes", "UserKnownHostsFile /k/plain",
		"StrictHostKeyChecking accept-new", "HashKnownHosts yes", "Ciphers aes256-ctr", "ControlPath /m/%C", "# Host cpu2",
	}
	var text strings.Builder
	for range 12 {
		from := others
		switch n := random.IntN(200); {
		case n == 0:
			from = rare
		case n < 10:
			from = odd
		case n < 30:
			from = []string{include}
		case n < 100:
			from = headers
		case n < 165:
			from = own
		}
		text.WriteString(from[random.IntN(len(from))] + "\n")
	}
	return text.String()
}

func TestSharedAnswersEqualThoseOfSSHOnGeneratedConfigs(t *testing.T) {
	f := newFixture(t)
	runs := f.countSSH()
	lookups := 0
	for seed := range *generatedConfigs {
		random := rand.New(rand.NewPCG(seed, 0))
		folder := fmt.Sprint(seed, "/")
		inner := f.write(folder+"inner", generateConfig(random, "Include /missing/*"))
		one := f.write(folder+"1.conf", generateConfig(random, "Include "+inner))
		two := f.write(folder+"2.conf", generateConfig(random, ""))
		config := f.write(folder+"config", generateConfig(random, "Include "+f.path(folder+"*.conf")))
		hosts := []string{"gpu1", "gpu2", "gpu3", "gpu4", "GPU1", "cpu1", "cpu2", "cpu3", "10.0.0.1", "10.0.0.2", "10.3", "a.lab"}
		for _, i := range random.Perm(len(hosts)) {
			dest := Destination{Hostname: hosts[i], Config: config}
			if seed%3 == 0 && i%3 > 0 {
				dest.Port, dest.User = 3000+i, []string{"ada", "eve"}[i%2]
			}
			f.likeSSH(dest, f.read(config), f.read(one), f.read(two), f.read(inner))
			lookups++
			// An outline that ssh contradicts is set aside, which would hide its mistake from this test.
			if o, ok := f.dialer.resolver.outlines.Load(config); ok && o.(*outline).opaque.Load() {
				_, files, err := newResolver(f.dialer.log).ask(t.Context(), Destination{Hostname: "other", Config: config, Timeout: patient})
				require.True(t, err != nil || readOutline(files).opaque.Load(), "ssh contradicted the outline of seed %d for %s", seed, hosts[i])
			}
		}
	}
	assert.Less(t, runs(), lookups*3/4, "too few answers were shared for this to test anything")
}
