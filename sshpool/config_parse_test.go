package sshpool

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseHostsReadsWhatABareEntryDoes(t *testing.T) {
	const list = `gpu[01-02], big,ann@h:22,localhost:[2201-2202],[::1]:22,fe80::1%eth0,[FD00::7]:23,ssh://a@lab.org@k,[10.0.0.7]:23,LAB\bo@w`
	hosts, err := ParseHosts(list)
	require.NoError(t, err)
	assert.Equal(t, []Host{
		{Name: "gpu01"}, {Name: "gpu02"}, {Name: "big"},
		{Name: "h", User: "ann", Port: 22},
		{Name: "localhost-2201", Hostname: "localhost", Port: 2201},
		{Name: "localhost-2202", Hostname: "localhost", Port: 2202},
		{Name: "ip6-__1", Hostname: "::1", Port: 22},
		{Name: "ip6-fe80__1_eth0", Hostname: "fe80::1%eth0"},
		{Name: "ip6-fd00__7-23", Hostname: "FD00::7", Port: 23},
		{Name: "k", User: "a@lab.org"},
		{Name: "10.0.0.7-23", Hostname: "10.0.0.7", Port: 23},
		{Name: "w", User: `LAB\bo`},
	}, hosts)
	assert.Equal(t, hosts, goodConfig(t, "hosts:\n  - "+list).Hosts)
}

func TestParseHostsSaysWhatIsWrong(t *testing.T) {
	for list, want := range map[string]string{
		"": "names no host", "a,a:22": "a is listed twice", "a b": "cannot hold ' '", "a\u200b": `cannot hold '\u200b'`,
		"-oProxyCommand": "cannot begin with '-'", "-l@a": "cannot begin with '-'", "a;b": "cannot hold ';'",
		"@a": "no user", "u@": "cannot be empty", "a:": "not a port", "a:0": "not a port", "u:hunter2@a": "takes no passwords",
		"n[a-c]": "gpu[01-04,07]", "n[01:03]": "gpu[01-04,07]", "n{1,2}": "gpu[01-04,07]", "n[1-999999999]": "limit",
	} {
		_, err := ParseHosts(list)
		problems := configProblems(t, err)
		if assert.Len(t, problems, 1, list) {
			assert.Contains(t, problems[0], want, list)
			assert.NotContains(t, problems[0], "hunter2")
		}
	}
}
