package render

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrefixedLinesStayWholeAndUnchanged(t *testing.T) {
	var (
		out      strings.Builder
		prefixer Prefixer
	)
	a, b := prefixer.Writer(&out, "a"), prefixer.Writer(&out, "b")
	fmt.Fprint(a, "one ")
	fmt.Fprint(b, "\x1b[1mbold\n\nunfinished")
	fmt.Fprint(a, "line\n")
	require.NoError(t, prefixer.Flush())
	assert.Equal(t, "[b] \x1b[1mbold\n[b] \n[a] one line\n[b] unfinished\n", out.String())
}

func TestALineWithoutEndIsNotHeldBack(t *testing.T) {
	var (
		out      strings.Builder
		prefixer Prefixer
	)
	fmt.Fprint(prefixer.Writer(&out, "a"), strings.Repeat("x", maxPending))
	assert.Equal(t, maxPending, strings.Count(out.String(), "x"))
}

func TestALineThatRedrawsIsShownAsItGoes(t *testing.T) {
	var (
		out      strings.Builder
		prefixer Prefixer
	)
	writers := map[string]io.Writer{"a": prefixer.Writer(&out, "a"), "b": prefixer.Writer(&out, "b")}
	for _, step := range [][3]string{
		{"a", "\r10%", "\r[a] 10%"},
		{"a", "\r2", "\r[a] 2"},
		{"a", "0%", "0%"},
		{"b", "held", ""},
		{"b", " back\n", "\n[b] held back\n"},
		{"a", "\r30%\r", "[a] 30%\r"},
		{"a", "40%\r", "[a] 40%\r"},
		{"b", "dos\r", "\n[b] dos\r"},
		{"b", "\n\r\n", "\n[b] \r\n"},
		{"a", "\ndone\n", "[a] done\n"},
	} {
		out.Reset()
		fmt.Fprint(writers[step[0]], step[1])
		assert.Equal(t, step[2], out.String(), "%q", step)
	}
}
