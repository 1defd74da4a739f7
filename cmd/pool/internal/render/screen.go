package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pool/pool/sshpool"
)

// EnterScreen and LeaveScreen switch to the alternate screen with no cursor, and back.
const (
	EnterScreen = "\x1b[?1049h\x1b[?25l"
	LeaveScreen = "\x1b[?25h\x1b[?1049l"
)

// StatusFrame replaces what is on the screen with a [Status] and a caption. It never
// scrolls: on a short screen the notes go first, then the last hosts, and the totals stay.
func StatusFrame(status sshpool.Status, caption string, style Style) string {
	hosts, totals, notes := statusLines(status, style.width())
	foot := []line{paint(faint, caption).cut(style.width() - 1)}
	if style.Height > 0 {
		room := max(style.Height-len(totals)-len(foot), 1)
		if notes = notes[:min(len(notes), max(room-len(hosts), 0))]; len(hosts) > room {
			hosts = append(hosts[:room-1], paint(faint, fmt.Sprintf("%s %d more lines", ellipsis, len(hosts)-room+1)))
		}
	}
	lines := slices.Concat(hosts, totals, notes, foot)
	if style.Height > 0 {
		lines = lines[:min(len(lines), style.Height)]
	}
	// Each line is erased first, since erasing after one that fills the width takes its last character.
	var frame []string
	for text := range strings.Lines(style.print(lines)) {
		frame = append(frame, eraseLine+strings.TrimSuffix(text, "\n"))
	}
	return "\x1b[H" + strings.Join(frame, "\r\n") + "\x1b[J"
}

// Prompt shows a command as if it had been typed.
func Prompt(args []string, style Style) string {
	return style.print([]line{join(paint(faint, "$ "), paint(bold, Command(args)))})
}
