package transport

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Trust records a key, as [Dialer.HostKey] returned it, in the destination's first known_hosts file.
// A changed key needs replace, which takes the host's other keys out of the user's files.
// A revoked key is refused. Any error is an [*Error].
func (d *Dialer) Trust(ctx context.Context, dest Destination, key HostKey, replace bool) error {
	return d.call(ctx, dest, func(_ context.Context, r *route) error {
		if key.Key == nil {
			return failf(StepHostKey, "", "no key was given to trust")
		}
		if len(r.userKnownHosts) == 0 || r.userKnownHosts[0] == os.DevNull {
			return failf(StepHostKey, "set ssh.known_hosts", "the ssh config names no UserKnownHostsFile to keep the key in")
		}
		if key.Status == KeyRevoked { // It may be so through a certificate, which Key no longer shows.
			return refuseKey(r, key)
		}
		defer d.backoff.forget(r)
		return d.known.add(r, key.Key, replace)
	})
}

// add judges the key afresh, since the files may have changed while the user was making up their mind.
func (k *knownHosts) add(r *route, key ssh.PublicKey, replace bool) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	rec, err := k.lookup(r)
	if err != nil {
		return err
	}
	verdict := rec.judge(key)
	switch {
	case verdict.Status == KeyKnown || len(r.userKnownHosts) == 0:
		return nil
	case verdict.Status == KeyRevoked, verdict.Status == KeyChanged && !replace:
		return refuseKey(r, verdict)
	}

	name := r.knownAs()
	for _, file := range r.userKnownHosts {
		if slices.ContainsFunc(rec.lines, func(l knownLine) bool { return l.file == file && l.marker == "" }) {
			if err := rewrite(file, func(text string) string { return withoutHost(text, name) }); err != nil {
				return cannotWrite(file, err)
			}
		}
	}
	if r.answer.on("hashknownhosts") {
		name = knownhosts.HashHostname(name)
	}
	if err := appendLine(r.userKnownHosts[0], name+" "+string(ssh.MarshalAuthorizedKey(key))); err != nil {
		return cannotWrite(r.userKnownHosts[0], err)
	}
	return nil
}

func cannotWrite(file string, err error) *Error {
	return failf(StepHostKey, "make it writable, or set ssh.known_hosts", "cannot write %s: %w", file, rootCause(err))
}

// withoutHost takes one host's plain keys out of a known_hosts file. A line that it shares with
// other hosts stays theirs.
func withoutHost(text, name string) string {
	lines := strings.SplitAfter(text, "\n")
	for _, l := range parseKnownHosts([]byte(text)) {
		if l.marker != "" || !l.matches(name) {
			continue
		}
		others := slices.DeleteFunc(strings.Split(l.names, ","), func(n string) bool { return strings.EqualFold(n, name) })
		line := &lines[l.number-1]
		if l.patterns == nil || len(others) == 0 {
			*line = ""
			continue
		}
		if matchPatterns(strings.Split(strings.ToLower(strings.Join(others, ",")), ","), name) {
			others = append(others, "!"+name)
		}
		*line = strings.Replace(*line, l.names, strings.Join(others, ","), 1)
	}
	return strings.Join(lines, "")
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		line = "\n" + line
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}

// rewrite replaces a file in one step, keeping its mode and any symlink that leads to it.
func rewrite(path string, edit func(string) string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = f.WriteString(edit(string(text)))
	if err = errors.Join(err, f.Chmod(stampOf(path).mode.Perm()), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
