package transport

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // The format of hashed names fixes it.
	"encoding/base64"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

// knownHosts reads known_hosts files by OpenSSH's rules. x/crypto's knownhosts departs from them
// on letter case, on patterns with a port, and on keys recorded without a port, and cannot list
// the lines that concern a host.
type knownHosts struct {
	files   fileCache[[]knownLine]
	writing sync.Mutex
}

const (
	markerAuthority = "@cert-authority"
	markerRevoked   = "@revoked"
)

// knownLine is one line of a known_hosts file.
type knownLine struct {
	file   string
	number int
	marker string
	// names is the field as written. It is either patterns, or a salt and a hash.
	names      string
	patterns   []string
	salt, hash []byte
	// encoded is decoded into key only for the lines of a host that is dialled.
	encoded string
	key     ssh.PublicKey
}

// parseKnownHosts passes over the lines that it cannot read, as ssh does.
func parseKnownHosts(text []byte) []knownLine {
	var lines []knownLine
	for i, line := range strings.Split(string(text), "\n") {
		l, fields := knownLine{number: i + 1}, strings.Fields(line)
		if len(fields) > 0 && (fields[0] == markerAuthority || fields[0] == markerRevoked) {
			l.marker, fields = fields[0], fields[1:]
		}
		if len(fields) < 3 || strings.ContainsAny(fields[0][:1], "#@") {
			continue
		}
		l.names, l.encoded = fields[0], fields[2]
		if hashed, ok := strings.CutPrefix(l.names, "|1|"); ok {
			salt, hash, _ := strings.Cut(hashed, "|")
			l.salt, _ = base64.StdEncoding.DecodeString(salt) // If damaged, they match no name.
			l.hash, _ = base64.StdEncoding.DecodeString(hash)
		} else {
			l.patterns = strings.Split(strings.ToLower(l.names), ",")
		}
		lines = append(lines, l)
	}
	return lines
}

func (l *knownLine) matches(name string) bool {
	if l.patterns != nil {
		return matchPatterns(l.patterns, name)
	}
	mac := hmac.New(sha1.New, l.salt)
	mac.Write([]byte(name))
	return hmac.Equal(mac.Sum(nil), l.hash)
}

// lookup returns all that the route's files say about its host.
func (k *knownHosts) lookup(r *route) (record, error) {
	rec := record{principal: r.principal()}
	name := r.knownAs()
	for _, file := range slices.Concat(r.userKnownHosts, r.globalKnownHosts) {
		lines, err := k.files.load(file, parseKnownHosts)
		// A file of the user's own that cannot be read may hold a revocation.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && slices.Contains(r.userKnownHosts, file) {
			return record{}, failf(StepHostKey, "make it readable", "cannot read %s: %w", file, rootCause(err))
		}
		rec.lines = append(rec.lines, linesFor(name, file, lines)...)
		if name != rec.principal {
			rec.portless = append(rec.portless, linesFor(rec.principal, file, lines)...)
		}
	}
	return rec, nil
}

func linesFor(name, file string, lines []knownLine) []knownLine {
	var found []knownLine
	for i := range lines {
		if !lines[i].matches(name) {
			continue
		}
		l := lines[i]
		blob, err := base64.StdEncoding.DecodeString(l.encoded)
		if err != nil {
			continue
		}
		if l.key, err = ssh.ParsePublicKey(blob); err == nil {
			l.file = file
			found = append(found, l)
		}
	}
	return found
}
