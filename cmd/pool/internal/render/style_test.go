package render

import (
	"bytes"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	master, tty, err := pty.Open()
	require.NoError(t, err)
	defer master.Close()
	defer tty.Close()
	require.NoError(t, pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 100}))

	for _, c := range []struct {
		term, noColor string
		want          Style
	}{
		{"xterm", "", Style{Terminal: true, Color: true, Width: 100, Height: 30}},
		{"xterm", "1", Style{Terminal: true, Width: 100, Height: 30}},
		{"dumb", "", Style{Width: 100, Height: 30}},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		assert.Equal(t, c.want, StyleOf(tty))
		assert.Zero(t, StyleOf(&bytes.Buffer{}))
	}
}
