package cli

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/internal/bubble"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

const (
	noticeOfChange   = "the config has changed"
	noticeOfBadEdit  = "going on with the last good config"
	noticeOfRecovery = "the config is good again"
)

// yamlOf is a config file with some of the lab's hosts, each with so many CPUs.
func (l lab) yamlOf(cpu int, names ...string) string {
	config := l.Config()
	config.Hosts = slices.DeleteFunc(slices.Clone(config.Hosts), func(h sshpool.Host) bool { return !slices.Contains(names, h.Name) })
	for i := range config.Hosts {
		config.Hosts[i].CPU = cpu
	}
	return labYAML(config)
}

// replace saves a file as editors do that write another and rename it.
func (d *desk) replace(name, text string) {
	d.t.Helper()
	d.write(name+".new", text)
	require.NoError(d.t, os.Rename(d.path(name+".new"), d.path(name)))
}

func (p *process) interrupt() (stderr string) {
	p.t.Helper()
	p.signal(os.Interrupt)
	return p.exits(0).stderr.String()
}

// awaitPlaced reads all.yaml, so that it sees both hosts whatever pool.yaml says.
func (l lab) awaitPlaced(want string) {
	l.t.Helper()
	l.write("all.yaml", l.yamlOf(4, "a", "b"))
	require.EventuallyWithT(l.t, func(t *assert.CollectT) {
		hosts := ""
		for _, node := range l.nodes("-c", "all.yaml") {
			if node.State == "running" {
				hosts += node.Host
			}
		}
		assert.Equal(t, want, hosts)
	}, deadline, 5*poll)
}

func TestKeepFollowsAnIncludeAndKeepsItsWorker(t *testing.T) {
	l := newLab(t)
	l.write("lab.yaml", l.yamlOf(1, "a"))
	l.write("pool.yaml", "include: lab.yaml\nworkers: {w: {command: [sleep, 600], cpu: 9}}")
	l.pool("scale", "w", "1", "--cpu", "1")
	keep := l.command("scale", "w", "2", "--keep", "--cpu", "1", "--env", "A=b").begin()
	keep.await(&keep.stderr, "no host has")

	l.write("pool.yaml", "include: lab.yaml\nworkers: {w: {command: [sleep, 600], cpu: 8}}")
	l.replace("lab.yaml", l.yamlOf(1, "b"))
	l.awaitPlaced("ab")
	assert.NotContains(t, keep.stderr.String(), "needs a restart", "the flag overrides what was edited")

	l.write("pool.yaml", "include: lab.yaml\nworkers: {w: {command: [sleep, 601]}}")
	keep.await(&keep.stderr, "the edit of worker w needs a restart")
	assert.Contains(t, keep.interrupt(), "a: it is disabled as it has left the config")
}

func TestAutoscaleWaitsThroughAnEditThatLeavesItNoHost(t *testing.T) {
	l := newLab(t)
	l.write("pool.yaml", l.yamlOf(2, "a")+sleeper)
	l.count("1")
	scaler := l.autoscale("--max", "2", "--cpu", "2")
	l.awaitPlaced("a")

	l.replace("pool.yaml", l.yamlOf(1, "a")+sleeper)
	scaler.await(&scaler.stderr, noticeOfChange)
	l.count("2")
	scaler.await(&scaler.stderr, "no host could ever offer")
	l.replace("pool.yaml", l.yamlOf(2, "a", "b")+sleeper)
	l.awaitPlaced("ab")
	scaler.interrupt()
}

func TestBalanceMovesJobsFromARemovedHostToAnAddedOne(t *testing.T) {
	l := newLab(t)
	l.write("pool.yaml", l.yamlOf(1, "a"))
	l.pool("submit", "--array", "0-1", "--", "sh", "-c", `until [ -e "$0" ]; do sleep 0.05; done`, l.path("gate"))
	balance := l.command("balance", "-v").begin()
	balance.await(&balance.stderr, "a: connected")
	l.replace("pool.yaml", l.yamlOf(1, "b"))
	l.awaitPlaced("ab")
	l.write("gate", "")
	assert.Contains(t, balance.exits(0).stderr.String(), "no job is left")
}

func TestServeKeepsTheLastGoodConfigAndTellsOfEachBadEditOnce(t *testing.T) {
	l := newLab(t)
	l.write("pool.yaml", l.yamlOf(3, "a"))
	serve := l.command("serve", "--listen", "auto", "--interval", "100ms").begin()
	serve.await(&serve.stdout, "\n")
	shows := func(text string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			response, err := http.Get(strings.TrimSpace(serve.stdout.String()) + "api/status")
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			assert.Contains(t, string(body), text)
		}, deadline, poll)
	}
	shows(`"total":{"cpu":3`)

	l.write("pool.yaml", "hosts: [")
	serve.await(&serve.stderr, noticeOfBadEdit+": pool.yaml:2: this is not valid YAML")
	require.NoError(t, os.Remove(l.path("pool.yaml")))
	serve.await(&serve.stderr, "no such file")
	shows(`"total":{"cpu":3`)

	l.write("pool.yaml", l.yamlOf(5, "b"))
	shows(`{"hosts":[{"name":"b","state":"up"`)
	serve.await(&serve.stderr, noticeOfRecovery)
	said := serve.interrupt()
	assert.Equal(t, 2, strings.Count(said, noticeOfBadEdit), said)
	assert.Equal(t, 3, strings.Count(said, "\n"), said)
}

func TestWatchFollowsTheFileBelowItsFlagsAndShowsABadEdit(t *testing.T) {
	l := newLab(t)
	watch := l.command("status", "--watch", "--interval", "100ms", "-H", "b", "--owner", "ann")
	keyboard := watch.beginOnTerminal()
	watch.await(&watch.stdout, "1/1 up")
	l.write("pool.yaml", "")
	watch.await(&watch.stdout, "the config is bad, so this is by the last good one")
	l.write("pool.yaml", "owner: bob\n"+l.yamlOf(7, "a", "b"))
	watch.await(&watch.stdout, "/7")
	_, err := keyboard.WriteString("\x03")
	require.NoError(t, err)
	shown := watch.exits(0).stdout.String()
	assert.NotContains(t, shown, "/2 up")
	assert.NotContains(t, shown, "0/1 up")
}

func TestAnEditOfTheOwnerIsRefused(t *testing.T) {
	l := newLab(t)
	l.env = append(l.env, "POOL_OWNER=")
	l.write("pool.yaml", "owner: ann\n"+l.yamlOf(1, "a"))
	watch := l.command("status", "--watch", "--json").begin()
	watch.await(&watch.stdout, "\n")
	l.write("pool.yaml", "owner: bob\n"+l.yamlOf(1, "a"))
	watch.await(&watch.stderr, noticeOfBadEdit+`: owner: it cannot change from "ann" to "bob"`)
	watch.interrupt()
}

// inBubble follows ./pool.yaml on a fake clock. Its one host is never dialled.
func inBubble(t *testing.T, test func(t *testing.T, d *desk, said *transcript)) {
	d, said := newDesk(t), &transcript{}
	t.Chdir(d.dir)
	t.Setenv("POOL_CONFIG", "")
	d.write("pool.yaml", "hosts: localhost")
	bubble.Test(t, func(t *testing.T) {
		a := &app{Program: Program{Stderr: said}, console: render.NewConsole(said)}
		config, err := a.loadConfig()
		require.NoError(t, err)
		pool, err := a.newPool(config)
		require.NoError(t, err)
		defer pool.Close()
		defer a.followConfig(t.Context(), pool, config, nil).stop()
		time.Sleep(rereadEvery / 2)
		test(t, d, said)
	})
}

func TestAFileThatIsBeingSavedIsPassedOver(t *testing.T) {
	inBubble(t, func(t *testing.T, d *desk, said *transcript) {
		require.NoError(t, os.Remove(d.path("pool.yaml")))
		for _, text := range []string{"", "hosts: [{na", "hosts: [{name: localhost}]\nplacement: spread", "hosts: localhost # as before"} {
			time.Sleep(rereadEvery)
			d.write("pool.yaml", text)
		}
		time.Sleep(time.Minute)
		assert.Empty(t, said.String())

		d.write("pool.yaml", "hosts: [{name: localhost, cpu: 2}]")
		time.Sleep(2 * rereadEvery)
		assert.Contains(t, said.String(), noticeOfChange)
	})
}

func TestAnotherUsersFileInThePlaceOfTheFoundOneIsABadEdit(t *testing.T) {
	if os.Geteuid() != 0 {
		sshdlab.NotTried(t, "a config that is replaced by another user's (needs root)")
	}
	inBubble(t, func(t *testing.T, d *desk, said *transcript) {
		d.write("pool.yaml", "hosts: [{name: localhost, wake: mischief}]")
		require.NoError(t, os.Chown(d.path("pool.yaml"), 12345, -1))
		time.Sleep(time.Minute)
		assert.Contains(t, said.String(), noticeOfBadEdit+": ./pool.yaml belongs to another user")
		assert.Equal(t, 1, strings.Count(said.String(), "\n"))
	})
}
