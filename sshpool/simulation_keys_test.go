//go:build linux

package sshpool_test

import (
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/pool/pool/sshpool/internal/fakehost"
)

// hostKey is what the masters' known_hosts says of a host.
type hostKey struct {
	// lines are the host's in that file, and trusted is the key that they admit, if any.
	lines, trusted string
	// refusal is what a master must say of the key that the host presents, and is empty while that is trusted.
	refusal              string
	refusedAt, trustedAt time.Time
}

func (k hostKey) refusedSince(moment time.Time) bool {
	return k.refusal != "" && !k.refusedAt.After(moment)
}

func textOf(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }

// spoilKey makes a host's key changed, unknown or revoked, and has every master log in again.
// After a while the host gets a new key, which is trusted.
func (w *world) spoilKey() {
	h, status, lasts := pick(w, w.hosts...), pick(w, "changed", "changed", "unknown", "revoked"), w.duration()
	var key hostKey
	w.note(func() { key = h.key })
	if key.refusal != "" {
		return
	}
	w.say("the key of %s is %s for %v", h.Name, status, lasts)
	switch status {
	case "changed":
		h.ChangeKey()
	case "unknown":
		key.lines, key.trusted = "", ""
	case "revoked":
		key.lines, key.trusted = key.lines+"@revoked "+key.lines, ""
	}
	key.refusal, key.refusedAt = "host key "+status, time.Now()
	w.record(h, key)
	w.suffer(h, cutLink, 0, nil)
	for _, m := range w.masters {
		m.link.Cut(h.Host)
	}
	w.mendAfter(lasts, func() {
		h.ChangeKey()
		w.trust(h)
	})
}

func (w *world) trust(h *host) {
	key := textOf(h.Key())
	w.record(h, hostKey{lines: h.Name + " " + key, trusted: key, trustedAt: time.Now()})
}

// record writes known_hosts anew. Each version gets a later time of its own, as the disk's real clock
// may give two the same, and masters would then miss the change.
func (w *world) record(h *host, key hostKey) {
	var err error
	w.note(func() {
		h.key = key
		var text string
		for _, h := range w.hosts {
			text += h.key.lines
		}
		w.knownHostsVersion++
		draft, at := w.knownHosts+".new", time.Unix(w.knownHostsVersion, 0)
		err = errors.Join(os.WriteFile(draft, []byte(text), 0o600), os.Chtimes(draft, at, at), os.Rename(draft, w.knownHosts))
	})
	w.must(err, "write known_hosts")
}

// checkLogin sees the first thing that a master sends once it has seen a key, which is its user's name.
func (w *world) checkLogin(fake *fakehost.Host, presented ssh.PublicKey) {
	w.count("logins")
	var key hostKey
	w.note(func() { key = w.host(fake.Name).key })
	if textOf(presented) != key.trusted {
		w.breach(verifiedAlways, "a master logs in to %s: %s", fake.Name, key.refusal)
	}
}

// checkKeyIsBlamed takes the reason that a status has given for a host being unreachable.
func (w *world) checkKeyIsBlamed(m *master, h *host, began time.Time, reason string) {
	// A login that had passed when the key was spoilt fails as a cut connection.
	const lastLogin = 100 * time.Millisecond
	var want string
	w.note(func() {
		if h.key.refusedSince(began.Add(-lastLogin)) && !m.disconnected(h, began.Add(-afterEffects)) {
			want = h.key.refusal
		}
	})
	if want == "" {
		return
	}
	w.count("refusals of a key seen in status")
	if !strings.Contains(reason, want) {
		w.breach(verifiedAlways, "%s says %q of %s, and not %q", m.name, reason, h.Name, want)
	}
}
