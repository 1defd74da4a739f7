package record

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAModelMatchesByWholeWords(t *testing.T) {
	card := Card{Model: "NVIDIA GeForce RTX 4090"}
	for name, want := range map[string]bool{"4090": true, "rtx4090": true, "RTX-4090": true, card.ModelLabel(): true, "409": false, "a100": false, "-": false} {
		assert.Equal(t, want, card.IsModel(name), name)
	}
}
