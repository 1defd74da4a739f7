//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/sshpool/internal/agent/supervisor"
)

func TestAPersonWhoRunsTheAgentIsToldWhatItIs(t *testing.T) {
	for _, args := range [][]string{{"--help"}, {supervisor.Command}} {
		assert.ErrorContains(t, run(t.Context(), args), "this is pool's agent")
	}
}
