package cli

import (
	"encoding/json"
	"encoding/pem"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/pool/pool/sshpool"
)

func (l lab) setKnownHosts(text string) (before string) {
	l.t.Helper()
	data, err := os.ReadFile(l.Config().SSH.KnownHosts)
	require.NoError(l.t, err)
	require.NoError(l.t, os.WriteFile(l.Config().SSH.KnownHosts, []byte(text), 0o600))
	// The lab logs in to its hosts as it closes.
	l.t.Cleanup(func() { assert.NoError(l.t, os.WriteFile(l.Config().SSH.KnownHosts, data, 0o600)) })
	return string(data)
}

func TestAKeyIsTrustedOnlyOnTheUsersWord(t *testing.T) {
	l := newLab(t)
	l.setKnownHosts("# kept\n")
	refused := l.command("trust", "a").begin().exits(exitFailed)
	assert.Contains(t, refused.stderr.String(), "no terminal")
	fingerprint := regexp.MustCompile(`SHA256:\S+`).FindString(refused.stdout.String())
	assert.Contains(t, l.pool("status"), "0/2 up")

	assert.Contains(t, l.fails(exitFailed, "trust", "--yes", "--fingerprint", fingerprint), "b: its ")
	assert.Contains(t, l.pool("status"), "1/2 up")

	for _, c := range []struct {
		answer, up string
		code       int
	}{{"\n", "1/2 up", exitFailed}, {"\x03", "1/2 up", 130}, {"yes\n", "2/2 up", 0}} {
		ask := l.command("trust")
		keyboard := ask.beginOnTerminal()
		ask.await(&ask.stdout, "Trust 1 new key?")
		_, err := keyboard.WriteString(c.answer)
		require.NoError(t, err)
		ask.exits(c.code)
		assert.Contains(t, l.pool("status"), c.up)
	}
}

func TestAChangedKeyNeedsReplace(t *testing.T) {
	l := newLab(t)
	lines := strings.Split(l.setKnownHosts(""), "\n")
	addressOfA, _, _ := strings.Cut(lines[0], " ")
	_, keyOfB, _ := strings.Cut(lines[1], " ")
	l.setKnownHosts(addressOfA + " " + keyOfB + "\n" + lines[1] + "\n")

	assert.Contains(t, l.fails(exitFailed, "trust", "a", "--yes"), "--replace")
	assert.Contains(t, l.pool("status"), "1/2 up")
	l.pool("trust", "a", "--yes", "--replace")
	assert.Contains(t, l.pool("status"), "2/2 up")
}

func TestDoctorGivesTheFixAndFails(t *testing.T) {
	l := newLab(t)
	assert.Regexp(t, `ok +login`, l.pool("doctor", "a"))
	l.setKnownHosts("")
	assert.Regexp(t, `fix: .*pool trust`, l.command("doctor").begin().exits(exitFailed).stdout.String())

	var report struct{ Hosts []sshpool.Diagnosis }
	require.NoError(t, json.Unmarshal([]byte(l.command("doctor", "--json", "b").begin().exits(exitFailed).stdout.String()), &report))
	require.Len(t, report.Hosts, 1)
	assert.Equal(t, "b", report.Hosts[0].Host)
}

func TestAPassphraseIsAskedOnceAndOnlyOnATerminal(t *testing.T) {
	l := newLab(t)
	data, err := os.ReadFile(l.Config().SSH.KeyFile)
	require.NoError(t, err)
	key, err := ssh.ParseRawPrivateKey(data)
	require.NoError(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte("sesame"))
	require.NoError(t, err)
	l.write("locked", string(pem.EncodeToMemory(locked)))
	l.write("locked.yaml", "include: pool.yaml\nssh: {key_file: locked}")

	assert.Contains(t, l.pool("status", "-c", "locked.yaml"), "0/2 up")

	status := l.command("status", "-c", "locked.yaml")
	keyboard := status.beginOnTerminal()
	status.await(&status.stdout, "Passphrase for ")
	_, err = keyboard.WriteString("sesame\n")
	require.NoError(t, err)
	status.exits(0).await(&status.stdout, "2/2 up")
	assert.Equal(t, 1, strings.Count(status.stdout.String(), "Passphrase for "))
}
