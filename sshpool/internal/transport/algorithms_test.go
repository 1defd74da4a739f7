package transport

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/pool/pool/internal/sshdlab"
)

func TestThePostQuantumExchangeLeadsEvenWhereSSHIsTooOldForIt(t *testing.T) {
	f := newFixture(t)
	for _, dest := range []Destination{f.at("a", 22), f.configured("a")} {
		r, err := f.dialer.resolver.route(t.Context(), dest)
		require.NoError(t, err)
		assert.Equal(t, ssh.KeyExchangeMLKEM768X25519, clientConfig(r, record{}).KeyExchanges[0])
	}
}

func TestOnlyAlgorithmsThatTheConfigPermitsAreUsed(t *testing.T) {
	f := newFixture(t)
	s := f.Start(sshdlab.Options{Config: []string{"Ciphers aes256-ctr,aes128-cbc"}})
	block := hostBlock("a", s.Port)
	f.works(f.configured("a", block))
	f.works(f.configured("a", block, "Ciphers aes128-cbc"))
	e := f.fails(f.configured("a", block, "Ciphers aes128-ctr"), StepConnect)
	assert.Equal(t, useOpenSSH, e.Fix)
}
