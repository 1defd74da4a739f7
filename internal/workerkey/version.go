package workerkey

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"

	"github.com/pool/pool/deploy"
)

// part is a value that the revision covers, and its place among the others, from 1.
type part struct {
	place int
	value any
}

// Revision covers what runs, not where it came from or how large it is. It is in the claim, which
// all can read, so it is kept short. Older builds compute it too: its value must never change,
// so no new key can join it.
func Revision(w deploy.Worker, filesDigest string) string {
	return digest(revisionParts(w, filesDigest)...)[:8]
}

// Revisions has one for each way of writing the worker's empty lists and maps, as nil and as
// not nil. They all mean the same, but have different revisions.
func Revisions(w deploy.Worker, filesDigest string) []string {
	parts := revisionParts(w, filesDigest)
	spellings := [][]any{parts}
	for i, value := range parts {
		if other, ok := otherEmpty(reflect.ValueOf(value)); ok {
			for _, spelling := range spellings {
				spellings = append(spellings, slices.Replace(slices.Clone(spelling), i, i+1, other.Interface()))
			}
		}
	}
	var revisions []string
	for _, spelling := range spellings {
		revisions = append(revisions, digest(spelling...)[:8])
	}
	return revisions
}

func revisionParts(w deploy.Worker, filesDigest string) []any {
	keys := Table(&w)
	slices.SortFunc(keys, func(a, b Key) int { return a.revision.place - b.revision.place })
	var parts []any
	for _, key := range keys {
		if key.revision.place > 0 {
			parts = append(parts, key.revision.value)
		}
	}
	return append(parts, filesDigest)
}

// otherEmpty turns a nil list or map into an empty one, and an empty one into nil.
func otherEmpty(v reflect.Value) (reflect.Value, bool) {
	switch {
	case (v.Kind() != reflect.Slice && v.Kind() != reflect.Map) || v.Len() > 0:
		return v, false
	case !v.IsNil():
		return reflect.Zero(v.Type()), true
	case v.Kind() == reflect.Map:
		return reflect.MakeMap(v.Type()), true
	}
	return reflect.MakeSlice(v.Type(), 0, 0), true
}

// directMaster leaves out the far end of a tunnel, which the node never sees.
func directMaster(w *deploy.Worker) string {
	if w.Tunnel {
		return ""
	}
	return w.Master
}

// OnceKey names the worker's set-up step in the ledger. Its value must never change either, or
// every such step would run again.
func OnceKey(w deploy.Worker, step int, env map[string]string, filesDigest string) string {
	return digest(w.Setup[:step+1], env, w.Activate, w.Workdir, filesDigest)
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:16])
}
