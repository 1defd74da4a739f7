package render

import (
	"fmt"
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
