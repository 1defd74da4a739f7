package workerkey

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/pool/pool/deploy"
)

// setting is a value that [Settings] covers, unless it is nil. Its name is the key's by default.
type setting struct {
	name  string
	value any
}

// Settings covers how a running node is treated, which the revision leaves out. Nothing that could
// be secret goes into it, so it confirms no guess. Defaults are left out, so that a setting which
// is added later changes the value only for the workers that use it.
//
// What matters only during a start (Ready) is not covered, nor is what may differ between the nodes
// of one group (Request, Tags and Lease).
func Settings(w deploy.Worker) string {
	covered := map[string]any{}
	for _, key := range Table(&w) {
		if key.setting.value != nil {
			covered[cmp.Or(key.setting.name, key.Name)] = key.setting.value
		}
	}
	// It has no key: a command after "--" sets it.
	if w.NoExtraArgs {
		covered["no_extra_args"] = true
	}
	// A map is written with its keys in order, and none of these values can fail to be.
	text, _ := json.Marshal(covered)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:4])
}

func unlessDefault[T comparable](value, fallback T) setting {
	if value == fallback {
		return setting{}
	}
	return setting{value: value}
}

func unlessZero[T comparable](value T) setting { return unlessDefault(value, *new(T)) }

func restartLimit(w *deploy.Worker) setting {
	if w.Restart == deploy.RestartNever {
		return setting{}
	}
	return unlessDefault(cmp.Or(w.MaxRestarts, DefaultMaxRestarts), DefaultMaxRestarts)
}

func leaderName(w *deploy.Worker) setting {
	if w.Leader == nil {
		return setting{}
	}
	return setting{value: w.Leader.Name}
}

func secretNames(w *deploy.Worker) setting {
	if len(w.Secrets) == 0 {
		return setting{}
	}
	var names []string
	for _, secret := range w.Secrets {
		names = append(names, secret.Name)
	}
	slices.Sort(names)
	return setting{"secret_names", names}
}
