package transport

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pool/pool/internal/sshdlab"
)

func (f *fixture) hostKey(target Target, want KeyStatus) HostKey {
	f.t.Helper()
	key, err := f.dialer.HostKey(f.t.Context(), target)
	require.NoError(f.t, err)
	require.Equal(f.t, want, key.Status)
	return key
}

func TestTrustAppendsWithoutDisturbingALine(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{HostKeys: []sshdlab.KeyType{sshdlab.ECDSA, sshdlab.Ed25519}})
		before := "# mine\r\nother " + keyText(s.HostKeys[0]) + " with no final newline"
		f.write("known_hosts", before)
		target := f.target(s)
		refusal := f.fails(target, StepHostKey)

		key := f.hostKey(target, KeyUnknown)
		assert.Equal(t, "ssh-ed25519", key.Type)
		assert.EqualError(t, refusal, "host key unknown ("+key.Fingerprint+"); to check and accept it, run: pool trust gpu03")
		assert.NotContains(t, s.Log(), "publickey")
		for range 2 {
			require.NoError(t, f.dialer.Trust(t.Context(), target, key, false))
		}
		assert.Equal(t, before+"\n"+sshdlab.KnownHostsLine(s.Host, s.Port, s.HostKeys[1]), f.read(f.KnownHosts))
		assert.Equal(t, 3, f.hostKey(target, KeyKnown).Line)
		f.works(target)
	})
}

func TestTrustHashesAndUsesTheAliasInAFileThatItCreates(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s, file := f.Start(sshdlab.Options{}), f.path("new/known_hosts")
		target := f.configured("a", hostBlock("a", s.Port), "HashKnownHosts yes", "HostKeyAlias cluster", "UserKnownHostsFile "+file)
		require.NoError(t, f.dialer.Trust(t.Context(), target, f.hostKey(target, KeyUnknown), false))
		assert.True(t, strings.HasPrefix(f.read(file), "|1|"))
		assert.Contains(t, f.command("ssh-keygen", "-F", "cluster", "-f", file), keyText(s.HostKeys[0]))
		f.works(target)
	})
}

func TestReplaceRemovesOnlyThatHostsStaleKeys(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{})
		name := fmt.Sprintf("[%s]:%d", s.Host, s.Port)
		old := keyText(s.HostKeys[0])
		s.Reinstall()
		fill := strings.NewReplacer("NAME", name, "HASHED", knownhosts.HashHostname(name), "OLD", old, "NEW", keyText(s.HostKeys[0]))
		before := fill.Replace("# c\nNAME OLD\nother OLD\nHASHED OLD\na,NAME,b  OLD shared\n[127.*]:* OLD\n@cert-authority * OLD\njunk")
		file := f.write("dotfiles/known_hosts", before)
		require.NoError(t, os.Chmod(file, 0o640))
		require.NoError(t, os.Remove(f.KnownHosts))
		require.NoError(t, os.Symlink(file, f.KnownHosts))

		target := f.target(s)
		key := f.hostKey(target, KeyChanged)
		require.ErrorContains(t, f.dialer.Trust(t.Context(), target, key, false), "--replace")
		assert.Equal(t, before, f.read(file))

		require.NoError(t, f.dialer.Trust(t.Context(), target, key, true))
		assert.Equal(t, fill.Replace("# c\nother OLD\na,b  OLD shared\n[127.*]:*,!NAME OLD\n@cert-authority * OLD\njunk\nNAME NEW\n"), f.read(file))
		assert.Equal(t, os.FileMode(0o640), stampOf(file).mode)
		f.works(target)
	})
}

func TestARevokedKeyIsNeverTrusted(t *testing.T) {
	f := newFixture(t)
	s := f.Start(sshdlab.Options{Untrusted: true})
	target := f.target(s)
	seenEarlier := f.hostKey(target, KeyUnknown)
	text := "@revoked * " + keyText(s.HostKeys[0]) + "\n"
	f.write("known_hosts", text)
	for _, key := range []HostKey{seenEarlier, f.hostKey(target, KeyRevoked)} {
		require.ErrorContains(t, f.dialer.Trust(t.Context(), target, key, true), "revoked")
	}
	assert.Equal(t, text, f.read(f.KnownHosts))
}

func TestHostsTrustedAtOnceAreAllRecorded(t *testing.T) {
	f := newFixture(t)
	old, key := f.newKey("old").PublicKey(), f.newKey("new").PublicKey()
	var text strings.Builder
	for port := 1; port <= 20; port++ {
		text.WriteString(sshdlab.KnownHostsLine("a", port, old))
	}
	f.write("known_hosts", text.String())
	var wg sync.WaitGroup
	for port := 1; port <= 20; port++ {
		wg.Go(func() { assert.NoError(t, f.dialer.Trust(t.Context(), f.at("a", port), HostKey{Key: key}, true)) })
	}
	wg.Wait()
	assert.Equal(t, 20, strings.Count(f.read(f.KnownHosts), string(ssh.MarshalAuthorizedKey(key))))
	assert.NotContains(t, f.read(f.KnownHosts), keyText(old))
}
