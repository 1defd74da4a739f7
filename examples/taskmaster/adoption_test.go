package main

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

const joined = "a worker joined"

// startThree runs a master that keeps three nodes, with room for duplicates, until they have joined.
func (s *site) startThree() *process {
	p := s.start("-min", "3", "-max", "6")
	p.awaitLog(joined, 3)
	s.await("three nodes are ready", func() bool {
		return len(slices.DeleteFunc(s.nodes(false), func(n elastic.Node) bool { return n.State != elastic.Running })) >= 3
	})
	return p
}

// works shows that a task gets done, and that the hosts have never run any but the given nodes.
func (p *process) works(only []string) {
	p.submit("echo $((6 * 7))")
	assert.Equal(p.site, "42\n", p.awaitResults(1)[0].Output)
	assert.Equal(p.site, only, p.site.ever())
	p.finish()
}

func TestAMasterThatIsKilledAndRestartedTakesItsNodesBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.startThree()
	nodes := s.ever()
	require.NoError(t, first.cmd.Process.Kill())
	require.Error(t, first.wait())

	second := s.startThree()
	second.awaitLog("adopted nodes count=3", 1)
	second.works(nodes)
}

func TestOfTwoLiveMastersTheOlderGivesWay(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	older := s.startThree()
	nodes := s.ever()

	newer := s.startThree()
	require.Error(t, older.wait())
	assert.Contains(t, older.log.String(), elastic.ErrSuperseded.Error())
	newer.works(nodes)
}

func TestARebuiltMasterReplacesTheNodesOfTheOlderBuild(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.startThree()
	require.NoError(t, first.cmd.Process.Kill())
	require.Error(t, first.wait())
	program, err := os.ReadFile(s.program)
	require.NoError(t, err)
	require.NoError(t, os.Remove(s.program))
	require.NoError(t, os.WriteFile(s.program, append(program, "version 2"...), 0o755))

	second := s.start("-min", "3", "-max", "6")
	second.awaitLog("it runs an older worker", 3)
	second.awaitLog("started node", 3)
	s.await("the older nodes have ended", func() bool { return len(s.nodes(false)) == 3 })
	second.works(s.ever())
	assert.Len(t, s.ever(), 6)
}

func TestAPartitionShorterThanTheLeaseLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	master := s.startThree()
	nodes := s.ever()
	host := s.nodes(false)[0].Host
	cutOff := len(slices.DeleteFunc(s.nodes(false), func(n elastic.Node) bool { return n.Host != host }))

	s.proxies[host].Silence()
	master.awaitLog("lost contact with node node="+host, cutOff)
	s.proxies[host].Resume()
	master.awaitLog(joined, 3+cutOff)
	master.works(nodes)
}

func TestNodesMoveOffADrainingHost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	master := s.startThree()
	host := s.nodes(false)[0].Host
	require.NoError(t, s.pool.Drain(t.Context(), sshpool.DrainOptions{Reason: "a new fan"}, host))
	s.await("three nodes run elsewhere", func() bool {
		nodes := s.nodes(false)
		return len(nodes) == 3 && !slices.ContainsFunc(nodes, func(n elastic.Node) bool { return n.Host == host || n.State != elastic.Running })
	})
	master.works(s.ever())
}
