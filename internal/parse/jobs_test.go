package parse

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/pool/pool/internal/shell"
)

func TestIndexesAreRangesAndLists(t *testing.T) {
	for text, want := range map[string][]int{
		"7": {7}, "0-3": {0, 1, 2, 3}, "9, 1,5-6 ,": {1, 5, 6, 9}, "0-25:10": {0, 10, 20}, "[008-010]": {8, 9, 10}, "1-3,2-4": {1, 2, 3, 4},
		"2147483646-2147483647": {MaxIndex - 1, MaxIndex},
	} {
		got, err := Indexes(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"": "neither an index", "-1": "neither an index", "1..5": "neither an index", "1-5:0": "neither an index", "5:2": "neither an index",
		"5-1": "runs backwards", "0-99%4": "leave the % out", "2147483648": "past the largest index",
		"0-100000": "limit of 100000", "0-2000000000": "limit of 100000", "0-60000,100000-160000": "limit of 100000",
	} {
		_, err := Indexes(text)
		assert.ErrorContains(t, err, want, text)
	}
	most, err := Indexes("1-100000")
	require.NoError(t, err)
	assert.Len(t, most, MaxJobs)
}

func TestLinesAsPeopleSaveThemGiveTheCleanFilesJobs(t *testing.T) {
	const clean = "--lr 0.1 --name 'é b'\n--lr 0.2 a#b\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":      clean,
		"CRLF":       strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":         strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":        "\ufeff" + clean,
		"UTF-16":     wide,
		"no newline": strings.TrimSpace(clean),
		"untidy":     "\ufeff# it's a title\r\n\r\n \t--lr\t0.1  --name \"é b\"  # don't\r\n\u00a0\r\n\ufeff  # more\n--lr 0.2 a#b \n\n",
	} {
		got, err := Lines(strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, [][]string{{"--lr", "0.1", "--name", "é b"}, {"--lr", "0.2", "a#b"}}, got, name)
	}
}

func TestLinesAreSplitAndNeverEvaluated(t *testing.T) {
	got, err := Lines(strings.NewReader("$HOME `id` $(id); * ~ '' a\\ b \"\\\"\\n\" '\\' \\# caf\xe9"))
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"$HOME", "`id`", "$(id);", "*", "~", "", "a b", `"\n`, `\`, "#", "caf\xe9"}}, got)
}

func TestALineThatMakesNoSenseIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a\r\n\r\n# c\r\nit's\r\nb'": "line 4: a quote (') is not closed",
		"\"a":                        `line 1: a quote (") is not closed`,
		"a\nb \\\nc":                 `line 2: it ends with \`,
		"a\x00":                      "line 1: it holds a NUL",
		"\n# only\n":                 "no line to make a job of",
	} {
		_, err := Lines(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

// endless never ends, as the output of yes does not.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("y\n", len(p)/2+1)), nil }

func TestLinesPastALimitAreRefused(t *testing.T) {
	_, err := Lines(strings.NewReader(strings.Repeat("a\n", MaxJobs+1)))
	assert.ErrorIs(t, err, ErrTooManyJobs)
	_, err = Lines(endless{})
	assert.ErrorIs(t, err, ErrTooManyBytes)
}

func TestWordsThatAreQuotedForAShellComeBackAsTheyWere(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringOf(rapid.SampledFrom([]rune("ab é\t'\"\\#$*"))), 1, 5).Draw(t, "words")
		var line []string
		for _, word := range words {
			line = append(line, shell.Word(word))
		}
		got, err := Lines(strings.NewReader(strings.Join(line, " ")))
		require.NoError(t, err)
		assert.Equal(t, [][]string{words}, got)
	})
}

func FuzzLines(f *testing.F) {
	f.Add("\ufeffa 'b c' \"d\\\"\" # e\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		lists, _ := Lines(strings.NewReader(text))
		for _, words := range lists {
			assert.NotEmpty(t, words)
			assert.False(t, strings.ContainsAny(strings.Join(words, ""), "\x00\r\n"))
		}
	})
}
