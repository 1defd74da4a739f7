package shipment

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// guard keeps the results of a run from undoing what the user has done since it began. The zero
// value guards nothing.
type guard struct {
	shipped *Shipment
	// suffix ends the name of the host's version of a file that both sides changed.
	suffix string
}

// Guard has the Unpacker keep each local file that has changed since the shipment was packed,
// and put the host's beside it, with the suffix. It returns the files that came from the landing
// place: while the host's have that content, they have no need to come back.
func (u *Unpacker) Guard(shipped *Shipment, suffix string) (unless map[string]wire.Blob) {
	u.guard = guard{shipped, suffix}
	unless = map[string]wire.Blob{}
	landing := realPath(u.Landing)
	for origin, file := range shipped.origins {
		if name, err := filepath.Rel(landing, origin); err == nil && filepath.IsLocal(name) && file.Mode.IsRegular() {
			unless[name] = file.Blob
		}
	}
	return unless
}

// shippedLink is the target of the link that was shipped from a place, or nothing.
func (g guard) shippedLink(place string) string {
	if g.shipped == nil {
		return ""
	}
	return g.shipped.origins[place].Link
}

func (g guard) changedHere(place string, info fs.FileInfo) bool {
	if g.shipped == nil {
		return false
	}
	if info.Mode().IsRegular() {
		// The content is sure where there is one to go by: a chmod or a new hard link is no change.
		if file := g.shipped.origins[realPath(place)]; file.Mode.IsRegular() && file.Blob.Hash != "" {
			return hashOf(place) != file.Blob.Hash
		}
	}
	return changeTime(info).After(g.shipped.packed)
}

// keepBoth has put write the host's version under a free name beside the local one.
func (u *Unpacker) keepBoth(place, name string, put func(other string) error) error {
	other := place + u.guard.suffix
	for n := 2; exists(other); n++ {
		other = place + u.guard.suffix + "." + strconv.Itoa(n)
	}
	if err := put(other); err != nil {
		return err
	}
	shown := u.shown(name) + other[len(place):]
	if !exists(shown) {
		// It is beside the file that a link leads to.
		shown = other
	}
	u.Doubled = append(u.Doubled, [2]string{u.shown(name), shown})
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// hashOf is empty for a file that cannot be read.
func hashOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}
