package parse

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pool/pool/elastic"
)

func TestEveryUnitIsBinaryAndABareNumberIsMiB(t *testing.T) {
	for _, text := range []string{"64G", "64 GB", "64gib", "64Gi", " 64  g ", "64\u00a0GiB", "65536", "065536", "65536.0", "0.0625T", "68719476736B"} {
		size, err := Size(text)
		assert.NoError(t, err)
		assert.Equal(t, 64*elastic.GiB, size, text)
	}
}

func TestBadSizesSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"": "not a size", "lots": "not a size", "64 gigs": "not a size", "1,5T": "not a size", "65,536": "not a size",
		"1e3": "not a size", "0x10": "not a size", "NaN": "not a size", "50%": "not a size",
		"-1G": "negative", "1.5": "needs a unit", "65.536": "needs a unit",
		"8388608T": "larger than the limit", "99999999999999999999999G": "larger than the limit",
		"68719476736": "a bare number is MiB",
	} {
		_, err := Size(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestASizeIsItsNumberTimesItsUnit(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 16000).Draw(t, "n")
		power := rapid.IntRange(0, 3).Draw(t, "power")
		unit := rapid.SampledFrom([]string{"KMGT", "kmgt"}).Draw(t, "letters")[power : power+1]
		space := rapid.SampledFrom([]string{"", " "}).Draw(t, "space")
		ending := rapid.SampledFrom([]string{"", "B", "b", "i", "iB"}).Draw(t, "ending")
		size, err := Size(strconv.Itoa(n) + space + unit + ending)
		require.NoError(t, err)
		require.Equal(t, elastic.Bytes(n)*elastic.KiB<<(10*power), size)
	})
}

func FuzzSizes(f *testing.F) {
	for _, seed := range []string{"64G", "1.5 TiB", "65536", "-1", "9223372036854775807P", ".5k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := Size(text)
		if err != nil {
			return
		}
		require.True(t, 0 <= size && size <= MaxSize, size)
		again, err := Size(size.String())
		require.NoError(t, err)
		require.InDelta(t, float64(size), float64(again), float64(size)*0.05+1)
	})
}
