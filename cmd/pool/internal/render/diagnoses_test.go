package render

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool"
)

func TestAmongManyHostsOnlyTheSickOnesListTheirChecks(t *testing.T) {
	fine := sshpool.Check{Name: "connection", Result: sshpool.CheckOK}
	var diagnoses []sshpool.Diagnosis
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		diagnoses = append(diagnoses, sshpool.Diagnosis{Host: name, Checks: []sshpool.Check{fine}})
	}
	diagnoses[2].Checks = append(diagnoses[2].Checks, sshpool.Check{Name: "host key", Result: sshpool.CheckFailed, Detail: "it is unknown", Fix: "pool trust c"})
	assert.Equal(t, `
a  ok
b  ok

c
  ok      connection
  failed  host key    it is unknown
    fix: pool trust c

d  ok
e  ok
`, "\n"+Diagnoses(diagnoses, Style{}))
	assert.Equal(t, "a\n  ok  connection\n", Diagnoses(diagnoses[:1], Style{}))
}
