package config

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheLastLayerToSetAKeyWinsAndTheFirstKeepsItsPlace(t *testing.T) {
	layer := rapid.MapOf(rapid.StringMatching(`[a-e.]`), rapid.StringMatching(`[0-9]`))
	checkSeeded(t, func(t *rapid.T) {
		merged := &value{kind: mapping}
		want := map[string]string{}
		var order []string
		for _, pairs := range rapid.SliceOfN(layer, 1, 5).Draw(t, "layers") {
			over := &value{kind: mapping}
			for _, key := range slices.Sorted(maps.Keys(pairs)) {
				over.children = append(over.children, over.withText(key, pairs[key]))
				if !slices.Contains(order, key) {
					order = append(order, key)
				}
			}
			maps.Copy(want, pairs)
			base, before := merged, slices.Clone(merged.children)
			merged = overlay(base, over, 1)
			require.Equal(t, before, base.children, "hosts of a range share their values, so a merge must not change them")
		}
		require.Len(t, merged.children, len(order))
		for i, key := range order {
			require.Equal(t, key+"="+want[key], merged.children[i].key+"="+merged.children[i].text)
		}
	})
}
