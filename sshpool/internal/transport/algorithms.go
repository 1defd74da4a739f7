package transport

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const certSuffix = "-cert-v01@openssh.com"

// clientConfig offers the algorithms that the ssh config permits, in Go's order: its first choices
// are the ones that it runs fastest.
func clientConfig(r *route, rec record) *ssh.ClientConfig {
	sound, weak := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	config := &ssh.ClientConfig{User: r.user}
	config.Ciphers = r.answer.permitted("ciphers", sound.Ciphers, weak.Ciphers)
	config.MACs = r.answer.permitted("macs", sound.MACs, weak.MACs)
	config.KeyExchanges = r.answer.permitted("kexalgorithms", sound.KeyExchanges, weak.KeyExchanges)
	// An ssh older than 9.9 has no name for the post-quantum exchange that Go has. It is X25519
	// and more, so it is offered wherever X25519 is permitted in some form.
	if strings.Contains(r.answer.one("kexalgorithms"), "25519") && !slices.Contains(config.KeyExchanges, ssh.KeyExchangeMLKEM768X25519) {
		config.KeyExchanges = slices.Insert(config.KeyExchanges, 0, ssh.KeyExchangeMLKEM768X25519)
	}
	config.HostKeyAlgorithms = rec.prefer(r.answer.permitted("hostkeyalgorithms", sound.HostKeys, weak.HostKeys))
	return config
}

// permitted is those of Go's algorithms that a keyword lists, or the sound ones if it is absent.
func (a answer) permitted(keyword string, sound, weak []string) []string {
	if a.one(keyword) == "" {
		return sound
	}
	listed := strings.Split(a.one(keyword), ",")
	return slices.DeleteFunc(slices.Concat(sound, weak), func(name string) bool { return !slices.Contains(listed, name) })
}

// prefer orders host key algorithms so that a host with several keys presents one that can be
// verified. Among equals Ed25519 leads, as in ssh, so that both show the same fingerprint.
func (rec record) prefer(algorithms []string) []string {
	rank := func(algorithm string) int {
		plain, isCert := strings.CutSuffix(algorithm, certSuffix)
		keyType, tier := plain, 2
		switch {
		case strings.HasPrefix(plain, "rsa-sha2-"), plain == ssh.KeyAlgoRSA:
			keyType = ssh.KeyAlgoRSA
		case plain == ssh.KeyAlgoED25519:
			tier = 0
		case strings.HasPrefix(plain, "ecdsa-"):
			tier = 1
		}
		verifies := func(l knownLine) bool {
			return isCert && l.marker == markerAuthority || !isCert && l.marker == "" && l.key.Type() == keyType
		}
		if !isCert {
			tier += 3
		}
		switch {
		case slices.ContainsFunc(rec.lines, verifies):
			return tier
		case slices.ContainsFunc(rec.portless, verifies):
			return 10 + tier
		case !isCert:
			return 20 + tier
		}
		return 30 + tier
	}
	slices.SortStableFunc(algorithms, func(a, b string) int { return rank(a) - rank(b) })
	return algorithms
}
