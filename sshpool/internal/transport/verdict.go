package transport

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"
)

// record is what known_hosts says about one host.
type record struct {
	principal string
	lines     []knownLine
	// portless are the lines for the bare name of a host on another port than 22.
	// ssh falls back on them, but only to admit a key, not to call one changed.
	portless []knownLine
}

// judge decides on the key that a host presented. A certificate that does not hold counts as
// the plain key in it.
func (rec record) judge(presented ssh.PublicKey) HostKey {
	key := presented
	cert, _ := presented.(*ssh.Certificate)
	if cert != nil {
		key = cert.Key
	}
	verdict := func(status KeyStatus, l knownLine) HostKey {
		return HostKey{Key: key, Type: key.Type(), Fingerprint: ssh.FingerprintSHA256(key), Status: status, File: l.file, Line: l.number}
	}

	for _, l := range slices.Concat(rec.lines, rec.portless) {
		if l.marker == markerRevoked && (sameKey(l.key, key) || cert != nil && (sameKey(l.key, cert) || sameKey(l.key, cert.SignatureKey))) {
			return verdict(KeyRevoked, l)
		}
	}
	vouches := func(l knownLine) bool {
		if l.marker == markerAuthority {
			return cert != nil && sameKey(l.key, cert.SignatureKey) && rec.holds(cert)
		}
		return l.marker == "" && sameKey(l.key, key)
	}
	if i := slices.IndexFunc(rec.lines, vouches); i >= 0 {
		return verdict(KeyKnown, rec.lines[i])
	}
	if l, ok := rec.recorded(key.Type()); ok {
		return verdict(KeyChanged, l)
	}
	if i := slices.IndexFunc(rec.portless, vouches); i >= 0 {
		return verdict(KeyKnown, rec.portless[i])
	}
	return verdict(KeyUnknown, knownLine{})
}

// recorded returns a plain key on record, of the given type if there is one. Any type will do:
// known types are asked for first, so a host that presents another has lost the keys that it had.
func (rec record) recorded(keyType string) (found knownLine, ok bool) {
	for _, l := range rec.lines {
		if l.marker == "" && (!ok || l.key.Type() == keyType) {
			found, ok = l, true
		}
	}
	return found, ok
}

// holds reports whether a certificate is sound, current and for this host.
func (rec record) holds(cert *ssh.Certificate) bool {
	return cert.CertType == ssh.HostCert && slices.ContainsFunc(cert.ValidPrincipals, func(principal string) bool {
		return matchPattern(principal, rec.principal) && new(ssh.CertChecker).CheckCert(principal, cert) == nil
	})
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// refuseKey explains why a key that is not known is not accepted.
func refuseKey(r *route, key HostKey) *Error {
	detail := key.Fingerprint
	if key.File != "" {
		detail += fmt.Sprintf(", %s line %d", filepath.Base(key.File), key.Line)
	}
	trust, replace := "pool trust "+r.Name, "pool trust --replace "+r.Name
	if r.isBastion { // It is not in the inventory.
		trust, replace = "ssh "+r.Name, "ssh-keygen -f "+shellQuote(key.File)+" -R "+shellQuote(r.knownAs())
	}
	var e *Error
	switch key.Status {
	case KeyRevoked:
		e = failf(StepHostKey, "ask the host's administrator for a new key", "host key revoked (%s)", detail)
	case KeyChanged:
		e = failf(StepHostKey, "if it was reinstalled, run: "+replace, "host key changed (now %s)", detail)
	default:
		e = failf(StepHostKey, "to check and accept it, run: "+trust, "host key unknown (%s)", detail)
		if !r.OpenSSH && (r.answer.on("knownhostscommand") || r.answer.on("verifyhostkeydns")) {
			e.Fix += "; or, to look it up as the ssh config says, " + useOpenSSH
		}
	}
	e.refused = true
	return e
}
