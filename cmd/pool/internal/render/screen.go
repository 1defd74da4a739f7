package render

import (
	"fmt"
	"slices"
	"strings"
)

// EnterScreen and LeaveScreen switch to the alternate screen with no cursor, and back.
const (
	EnterScreen = "\x1b[?1049h\x1b[?25l"
	LeaveScreen = "\x1b[?25h\x1b[?1049l"
)

// footLines is how much of a frame's end is kept when it is too tall: the totals are there.
const footLines = 7

// Frame replaces what is on the screen with text that this package drew, and a caption.
// It overwrites rather than clears, so nothing flickers, and it never scrolls.
func Frame(text, caption string, style Style) string {
	text += style.print([]line{paint(faint, caption).cut(style.width())})
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if style.Height > 0 && len(lines) > style.Height {
		foot := min(footLines, (style.Height-1)/2)
		head := style.Height - 1 - foot
		gap := paint(faint, fmt.Sprintf("%s %d more lines", ellipsis, len(lines)-head-foot)).cut(style.width())
		lines = slices.Concat(lines[:head], []string{strings.TrimSuffix(style.print([]line{gap}), "\n")}, lines[len(lines)-foot:])
	}
	// Erasing after a line that fills the width would take its last character too.
	return "\x1b[H" + eraseLine + strings.Join(lines, "\r\n"+eraseLine) + "\x1b[J"
}

// Prompt shows a command as if it had been typed.
func Prompt(args []string, style Style) string {
	return style.print([]line{join(paint(faint, "$ "), paint(bold, Command(args)))})
}
