//go:build linux

package integration

import (
	"testing"

	"github.com/pool/pool/elastic/elastictest"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

func TestTheFactoryConformsOnBothTransports(t *testing.T) {
	for _, transport := range []string{"builtin", "openssh"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			elastictest.Run(t, func(t *testing.T, want elastictest.Host) elastictest.Subject {
				l := newLab(t)
				l.ssh["transport"] = transport
				l.add(want.Name, keys{"gpus": want.GPU}, sshdlab.Options{})
				declare := func(cfg *sshpool.Config) {
					h := &cfg.Hosts[0]
					h.CPU, h.Memory, h.Scratch, h.Labels = want.CPU, want.Memory, want.Scratch, want.Labels
				}
				stuck := sleeper()
				stuck.Name, stuck.Ready.Log = "stuck", "never"
				pool := l.open(declare)
				return elastictest.Subject{Factory: pool.Factory(sleeper()), Stuck: pool.Factory(stuck), Rival: l.open(declare).Factory(sleeper())}
			})
		})
	}
}
