package surface

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNewThingsAndNewTraitsBreakNothing(t *testing.T) {
	released := Surface{"a": nil, "b": {"is red"}}
	today := Surface{"a": {"is new"}, "b": {"is red", "is round"}, "c": nil}
	assert.Empty(t, Breaks(released, today))
}

func TestEachLossIsNamedInOrder(t *testing.T) {
	released := Surface{"c": {"is red", "is round"}, "b": {"is red"}, "a": nil}
	today := Surface{"b": {"is blue"}, "c": nil}
	assert.Equal(t, []string{
		"a is gone",
		"b no longer is red; today it is blue",
		"c no longer is red, nor is round",
	}, Breaks(released, today))
}

func TestAddKeepsEachTraitOnce(t *testing.T) {
	s := Surface{}
	s.Add("a", "is round", "is red")
	s.Add("a", "is red")
	s.Add("a")
	assert.Equal(t, Surface{"a": {"is red", "is round"}}, s)
}
