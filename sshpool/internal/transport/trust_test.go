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

func (f *fixture) hostKey(dest Destination, want KeyStatus) HostKey {
	f.t.Helper()
	key, err := f.dialer.HostKey(f.t.Context(), dest)
	require.NoError(f.t, err)
	require.Equal(f.t, want, key.Status)
	return key
}

func TestTrustAppendsWithoutDisturbingALine(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{HostKeys: []sshdlab.KeyType{sshdlab.ECDSA, sshdlab.Ed25519}})
		before := "# mine\r\nother " + keyText(s.HostKeys[0]) + " with no final newline"
		f.write("known_hosts", before)
		dest := f.dest(s)
		refusal := f.fails(dest, StepHostKey)

		key := f.hostKey(dest, KeyUnknown)
		assert.Equal(t, "ssh-ed25519", key.Type)
		assert.EqualError(t, refusal, "host key unknown ("+key.Fingerprint+"); to check and accept it, run: pool trust gpu03")
		assert.NotContains(t, s.Log(), "publickey")
		for range 2 {
			require.NoError(t, f.dialer.Trust(t.Context(), dest, key, false))
		}
		assert.Equal(t, before+"\n"+sshdlab.KnownHostsLine(s.Host, s.Port, s.HostKeys[1]), f.read(f.KnownHosts))
		assert.Equal(t, 3, f.hostKey(dest, KeyKnown).Line)
		f.works(dest)
	})
}

func TestTrustHashesAndUsesTheAliasInAFileThatItCreates(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s, file := f.Start(sshdlab.Options{}), f.path("new/known_hosts")
		dest := f.configured("a", hostBlock("a", s.Port), "HashKnownHosts yes", "HostKeyAlias cluster", "UserKnownHostsFile "+file)
		require.NoError(t, f.dialer.Trust(t.Context(), dest, f.hostKey(dest, KeyUnknown), false))
		assert.True(t, strings.HasPrefix(f.read(file), "|1|"))
		assert.Contains(t, f.command("ssh-keygen", "-F", "cluster", "-f", file), keyText(s.HostKeys[0]))
		f.works(dest)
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

		dest := f.dest(s)
		key := f.hostKey(dest, KeyChanged)
		require.ErrorContains(t, f.dialer.Trust(t.Context(), dest, key, false), "--replace")
		assert.Equal(t, before, f.read(file))

		require.NoError(t, f.dialer.Trust(t.Context(), dest, key, true))
		assert.Equal(t, fill.Replace("# c\nother OLD\na,b  OLD shared\n[127.*]:*,!NAME OLD\n@cert-authority * OLD\njunk\nNAME NEW\n"), f.read(file))
		assert.Equal(t, os.FileMode(0o640), stampOf(file).mode)
		f.works(dest)
	})
}

func TestARevokedKeyIsNeverTrusted(t *testing.T) {
	f := newFixture(t)
	s := f.Start(sshdlab.Options{Untrusted: true})
	dest := f.dest(s)
	seenEarlier := f.hostKey(dest, KeyUnknown)
	text := "@revoked * " + keyText(s.HostKeys[0]) + "\n"
	f.write("known_hosts", text)
	for _, key := range []HostKey{seenEarlier, f.hostKey(dest, KeyRevoked)} {
		require.ErrorContains(t, f.dialer.Trust(t.Context(), dest, key, true), "revoked")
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
