package sshpool

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
)

func loadConfigFiles(t *testing.T, files map[string]string) (Config, error) {
	t.Helper()
	inConfigFolder(t, files)
	return LoadConfig("pool.yaml")
}

func TestIncludesMergeByNameAndTheIncludingFileWins(t *testing.T) {
	c, err := loadConfigFiles(t, map[string]string{
		"lab.yaml": `
ssh: {user: lab, port: 23}
hosts:
  - {name: "g[1-2]", cpu: 8, memory: 1G, gpus: [0, 1], labels: {rack: a, old: y}}
workers:
  w: {command: [a, b], cpu: 2, env: {A: 1}, secrets: {s: {file: /s}}}
`,
		"pool.yaml": `
include: [lab.yaml]
ssh: {user: ann}
hosts:
  - new
  - g1
  - {name: g2, cpu: 4, memory: null, gpus: [1], labels: {mine: y, old: null}}
workers:
  w: {command: [c], env: {B: 2}, secrets: {s: {env: S}}}
`,
	})
	require.NoError(t, err)
	assert.Equal(t, SSH{User: "ann", Port: 23}, c.SSH)
	assert.Equal(t, []Host{
		{Name: "g1", CPU: 8, Memory: elastic.GiB, GPUs: []string{"0", "1"}, Labels: map[string]string{"rack": "a", "old": "y"}},
		{Name: "g2", CPU: 4, GPUs: []string{"1"}, Labels: map[string]string{"rack": "a", "mine": "y"}},
		{Name: "new"},
	}, c.Hosts)
	assert.Equal(t, deploy.Worker{
		Name: "w", Command: []string{"c"}, Request: elastic.Request{CPU: 2},
		Env: map[string]string{"A": "1", "B": "2"}, Secrets: []deploy.Secret{{Name: "s", Env: "S"}},
	}, c.Workers["w"])
}

func TestAnEmptySectionKeepsTheIncludedOne(t *testing.T) {
	c, err := loadConfigFiles(t, map[string]string{
		"lab.yaml":  "hosts: a\nworkers: {w: {command: x}}",
		"pool.yaml": "include: lab.yaml\nhosts:\nworkers:\n",
	})
	require.NoError(t, err)
	assert.Len(t, c.Hosts, 1)
	assert.Len(t, c.Workers, 1)
}

func TestAFileIncludedTwiceCountsOnce(t *testing.T) {
	c, err := loadConfigFiles(t, map[string]string{
		"base.yaml": "owner: base",
		"a.yaml":    "include: base.yaml\nowner: a",
		"b.yaml":    "include: ./base.yaml",
		"pool.yaml": "include: [a.yaml, b.yaml]",
	})
	require.NoError(t, err)
	assert.Equal(t, "a", c.Owner)
}

func TestAnIncludeCycleIsNamed(t *testing.T) {
	_, err := loadConfigFiles(t, map[string]string{"pool.yaml": "include: a.yaml", "a.yaml": "\ninclude: pool.yaml"})
	assert.Regexp(t, `a.yaml:2: include: .*cycle: \S*/pool.yaml -> \S*/a.yaml -> \S*/pool.yaml$`, err)
}

func TestAProblemNamesTheFileThatHoldsIt(t *testing.T) {
	_, err := loadConfigFiles(t, map[string]string{
		"lab.yaml":  "hosts:\n  - name: a\n    memory: much",
		"pool.yaml": "include: lab.yaml\nhosts: [{name: a, cpu: many}]",
	})
	problems := configProblems(t, err)
	require.Len(t, problems, 2)
	assert.Contains(t, problems[0], "pool.yaml:2: hosts.a.cpu")
	assert.Contains(t, problems[1], "/lab.yaml:3: hosts.a.memory")
}

func TestAMissingIncludeMakesNoFalseProblems(t *testing.T) {
	_, err := loadConfigFiles(t, map[string]string{"pool.yaml": "include: lab.yaml\nworkers: {w: {cpu: 2}}"})
	problems := configProblems(t, err)
	require.Len(t, problems, 1)
	assert.Regexp(t, `^pool.yaml:1: include: \S*lab.yaml: cannot read it: no such file`, problems[0])
}

func TestAnEndlessChainOfIncludesIsRefused(t *testing.T) {
	files := map[string]string{"pool.yaml": "include: 0.yaml"}
	for i := range 100 {
		files[fmt.Sprintf("%d.yaml", i)] = fmt.Sprintf("include: %d.yaml", i+1)
	}
	_, err := loadConfigFiles(t, files)
	assert.ErrorContains(t, err, "more files than the limit of 64")
}
