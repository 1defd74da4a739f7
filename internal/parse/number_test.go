package parse

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCPUIsANumberOrARange(t *testing.T) {
	for text, want := range map[string][2]int{"2": {2, 0}, "010": {10, 0}, "2-8": {2, 8}, "2 - 8": {2, 8}, "4-4": {4, 4}} {
		least, most, err := CPU(text)
		assert.NoError(t, err)
		assert.Equal(t, want, [2]int{least, most}, text)
	}
	for text, want := range map[string]string{
		"": "neither", "-2": "neither", "2-": "neither", "1.5": "neither", "2--8": "neither", "99999999999": "neither",
		"0": "at least one", "0-4": "at least one", "8-2": "backwards",
	} {
		_, _, err := CPU(text)
		assert.ErrorContains(t, err, want, text)
	}
}
