package sshpool

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOneConfigErrorListsEveryProblemInOrder(t *testing.T) {
	inConfigFolder(t, map[string]string{"pool.yaml": `ssh:
  username: lab
hosts:
  - name: big
    memory: 64 gigs
    gpus: [1, 01]
  - name: n[1-500]
    cpu: -1
workers:
  w: {cpu: 2}
placement: sprad
`})
	_, err := LoadConfig("pool.yaml")
	assert.EqualError(t, err, `6 problems:
  pool.yaml:2: ssh.username: unknown key; did you mean "user"?
  pool.yaml:5: hosts.big.memory: "64 gigs" is not a size; write it as in 512MiB, 64G or 1.5T
  pool.yaml:6: hosts.big.gpus: GPU 1 is listed twice
  pool.yaml:8: hosts.n[1-500].cpu: "-1" is negative
  pool.yaml:10: workers.w.command: there is nothing to run
  pool.yaml:11: placement: "sprad" is unknown; did you mean "spread"?`)
}

func TestAnUnreadableConfigIsAConfigError(t *testing.T) {
	inConfigFolder(t, nil)
	_, err := LoadConfig("gone.yaml")
	assert.Equal(t, []string{"gone.yaml: cannot read it: no such file or directory"}, configProblems(t, err))
	_, err = LoadConfig(".")
	assert.Equal(t, []string{".: cannot read it: is a directory"}, configProblems(t, err))
}

func TestAnEndlessFileIsRefused(t *testing.T) {
	_, err := LoadConfig("/dev/zero")
	assert.ErrorContains(t, err, "limit of 8 MiB")
}
