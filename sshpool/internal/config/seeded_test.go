package config

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// checkSeeded runs a property on the same cases each time, so that a failure repeats.
func checkSeeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	random := rand.NewChaCha8([32]byte{'p', 'o', 'o', 'l'})
	for i := range 100 {
		choices := make([]byte, 16<<10)
		_, _ = random.Read(choices)
		t.Run(strconv.Itoa(i), func(t *testing.T) { rapid.MakeFuzz(property)(t, choices) })
	}
}
