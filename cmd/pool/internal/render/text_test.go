package render

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// hostile holds one of each kind of character that a terminal acts on.
const hostile = "a\x1b[2J\x1b]0;title\a\r\b\u009b31m\x7f\u202e\xff\nb"

func assertHarmless(t *testing.T, text string) {
	t.Helper()
	assert.True(t, utf8.ValidString(text), "%q", text)
	assert.False(t, strings.ContainsAny(text, "\x1b\a\r\b\u009b\x7f\u202e"), "%q", text)
}

func assertFits(t *testing.T, text string, width int) {
	t.Helper()
	for line := range strings.Lines(text) {
		assert.LessOrEqual(t, uniseg.StringWidth(line), width, "%s\nin\n%s", line, text)
	}
}

func TestTextSpellsOutWhatATerminalWouldActOn(t *testing.T) {
	for text, want := range map[string]string{
		"plain, with ünïcödé 日本 \ufffd": "plain, with ünïcödé 日本 \ufffd",
		"\x1b[31mred":                   `\x1b[31mred`,
		"a\nb\tc\rd":                    `a\nb\tc\rd`,
		"\u009b31m":                     `\u009b31m`,
		"\x9b31m":                       `\x9b31m`,
		"abc\u202edef\u2028":            `abc\u202edef\u2028`,
	} {
		assert.Equal(t, want, Text(text))
	}
}

func TestMessageIndentsLaterLinesSoThatNonePassesForItsOwn(t *testing.T) {
	assert.Equal(t, "2 errors:\n  * one\n  pool: forged\n  a\\rb", Message("2 errors:\r\n\t* one\n\npool: forged\n  a\rb\n\n"))
	assertHarmless(t, Message(hostile))
}

func TestCommandShowsWhereEachArgumentEnds(t *testing.T) {
	assert.Equal(t, `sh -c 'echo '\''a b'\''' '' --lr=0.1`, Command([]string{"sh", "-c", "echo 'a b'", "", "--lr=0.1"}))
}

func TestJSONIsHarmlessAndKeepsItsValues(t *testing.T) {
	value := strings.ToValidUTF8(hostile, "")
	var out bytes.Buffer
	require.NoError(t, JSON(&out, map[string]string{value: value}, true))
	assertHarmless(t, out.String())
	var back map[string]string
	require.NoError(t, json.Unmarshal(out.Bytes(), &back))
	assert.Equal(t, map[string]string{value: value}, back)
}

func TestCuttingNeverPassesTheWidth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("ab- 日本é\x1b\n"))).Draw(t, "text")
		width := rapid.IntRange(4, 30).Draw(t, "width")
		assert.LessOrEqual(t, uniseg.StringWidth(shorten(text, width)), width)
		assert.LessOrEqual(t, join(paint(red, text), paint(plain, text)).cut(width).width(), width)
		for _, l := range wrap(spaces(2), plain, text, width) {
			assert.LessOrEqual(t, l.width(), width)
		}
	})
}
