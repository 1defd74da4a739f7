package parse

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRangesExpandAsSlurmWritesThem(t *testing.T) {
	for text, want := range map[string]string{
		"big":               "big",
		"node[01-03,07]":    "node01 node02 node03 node07",
		"n[8-10]":           "n8 n9 n10",
		"n[098-100].lab":    "n098.lab n099.lab n100.lab",
		"n[01-3]":           "n01 n02 n03",
		"n[0-1]":            "n0 n1",
		"n[ 1 - 2, 5 ]":     "n1 n2 n5",
		"r[1-2]n[1-2]":      "r1n1 r1n2 r2n1 r2n2",
		" a, b[1,2] ,,c,":   "a b1 b2 c",
		"[::1]:[2201-2202]": "[::1]:2201 [::1]:2202",
	} {
		names, errs := Ranges(text)
		assert.Empty(t, errs, text)
		assert.Equal(t, strings.Fields(want), names, text)
	}
}

func TestBadRangesSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"n[3-1]":                    "runs backwards",
		"n[1-03]":                   "different widths",
		"n[1-3":                     "do not pair up",
		"n1-3]":                     "do not pair up",
		"n[[1]]":                    "do not pair up",
		"n[]":                       "neither a number nor a range",
		"n[1,]":                     "neither a number nor a range",
		"n[1-2-3]":                  "neither a number nor a range",
		"n[1-99999999999999999999]": "neither a number nor a range",
		"node[1-999999999]":         "limit of 20000",
		"n[1-200]x[1-200]":          "limit of 20000",
		"a[1-15000],b[1-15000]":     "limit of 20000",
		strings.Repeat("n", 600):    "too long",
	} {
		names, errs := Ranges(text)
		assert.Empty(t, names, text)
		if assert.Len(t, errs, 1, text) {
			assert.ErrorContains(t, errs[0], want)
		}
	}
}

func TestARangeNamesEachNumberAtItsWidth(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		first := rapid.IntRange(0, 2000).Draw(t, "first")
		last := first + rapid.IntRange(0, 200).Draw(t, "more")
		width := rapid.IntRange(1, 6).Draw(t, "width")
		var want []string
		for n := first; n <= last; n++ {
			want = append(want, fmt.Sprintf("n%0*d.lab", width, n))
		}
		names, errs := Ranges(fmt.Sprintf("n[%0*d-%0*d].lab", width, first, width, last))
		require.Empty(t, errs)
		require.Equal(t, want, names)
	})
}

func FuzzRanges(f *testing.F) {
	for _, seed := range []string{"gpu[01-04],big", "u@[::1]:22", "n[1-999999999]", "a[1,2]b[3-4]:[22-23]", "[", "{a,b}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		targets, problems := Hosts(text)
		require.LessOrEqual(t, len(targets), MaxHosts)
		require.NotZero(t, len(targets)+len(problems))
		for _, target := range targets[:min(len(targets), 50)] {
			require.NoError(t, CheckName(target.Name))
			require.NoError(t, CheckHostname(cmp.Or(target.Hostname, target.Name)))
		}
		for _, problem := range problems {
			require.NotContains(t, problem, "\n")
		}
	})
}
