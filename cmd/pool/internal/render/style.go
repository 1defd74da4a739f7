package render

import (
	"io"
	"os"

	"golang.org/x/term"
)

// standardWidth is the width of what must be laid out where there is no terminal.
const standardWidth = 80

// Style is what the destination can show. The zero value suits a file or a pipe.
type Style struct {
	// Terminal allows drawing in place.
	Terminal bool
	Color    bool
	// Width and Height are the terminal's, or 0.
	Width, Height int
}

// StyleOf finds the style for w as it is now. It honours NO_COLOR and TERM=dumb.
func StyleOf(w io.Writer) Style {
	file, ok := w.(*os.File)
	if !ok {
		return Style{}
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Style{}
	}
	capable := os.Getenv("TERM") != "dumb"
	return Style{Terminal: capable, Color: capable && os.Getenv("NO_COLOR") == "", Width: width, Height: height}
}

func (s Style) width() int {
	if s.Width > 0 {
		return s.Width
	}
	return standardWidth
}

// ink is the parameter of an SGR sequence. The basic colours follow the user's theme, so
// they are legible on a light background and on a dark one.
type ink string

const (
	plain   ink = ""
	bold    ink = "1"
	faint   ink = "2"
	red     ink = "31"
	green   ink = "32"
	yellow  ink = "33"
	magenta ink = "35"
	cyan    ink = "36"
)
