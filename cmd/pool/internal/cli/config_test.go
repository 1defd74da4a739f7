package cli

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/sshpool"
)

func appWithConfig(t *testing.T, text string) *app {
	t.Helper()
	d := newDesk(t)
	d.write("pool.yaml", text)
	return &app{console: render.NewConsole(io.Discard), configFile: d.path("pool.yaml")}
}

func TestHostsFlagKeepsAddsAndDropsHosts(t *testing.T) {
	a := appWithConfig(t, "hosts: [{name: big, hostname: big.example, cpu: 64}, dropped, {name: gpu1, user: lab}]")
	a.hostLists = []string{"ann@big,gpu[1-2]", "gpu1"}
	config, err := a.loadConfig()
	require.NoError(t, err)
	assert.Equal(t, []sshpool.Host{
		{Name: "big", Hostname: "big.example", CPU: 64, User: "ann"}, {Name: "gpu1", User: "lab"}, {Name: "gpu2"},
	}, config.Hosts)
}

func TestOwnerIsTheFlagThenTheVariableThenTheFile(t *testing.T) {
	a := appWithConfig(t, "owner: file\nhosts: a")
	for _, c := range []struct{ flag, variable, want string }{{"", "", "file"}, {"", "env", "env"}, {"flag", "env", "flag"}} {
		a.owner = c.flag
		t.Setenv("POOL_OWNER", c.variable)
		config, err := a.loadConfig()
		require.NoError(t, err)
		assert.Equal(t, c.want, config.Owner)
	}
}

func skipWithSystemConfig(t *testing.T) {
	t.Helper()
	if _, err := os.Lstat("/etc/pool/pool.yaml"); err == nil {
		t.Skip("this machine has a config for everyone")
	}
}

func TestHostsFlagNeedsNoFile(t *testing.T) {
	skipWithSystemConfig(t)
	t.Chdir(t.TempDir())
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("POOL_CONFIG", "")
	config, err := (&app{console: render.NewConsole(io.Discard), hostLists: []string{"a,b"}}).loadConfig()
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, namesOf(config.Hosts))
}

func TestWithNoConfigEveryCommandSaysHowToBegin(t *testing.T) {
	skipWithSystemConfig(t)
	t.Parallel()
	d := newDesk(t)
	d.env = append(d.env, "HOME="+t.TempDir())
	for _, line := range []string{
		"status", "ps", "start w", "scale w 1", "stop --all", "wait a:1", "logs a:1", "cp a:1:x .", "forward a:1",
		"enable a", "disable a", "drain a", "trust", "doctor", "clean",
	} {
		assert.Contains(t, d.fails(exitUsage, strings.Fields(line)...), "pool init", line)
	}
	assert.Contains(t, d.fails(exitRunFailed, "run", "--", "true"), "pool init")
}
