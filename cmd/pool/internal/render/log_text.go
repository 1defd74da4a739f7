package render

import (
	"log/slog"
	"slices"
	"strings"
)

// LogText words a record for a person, with the attributes that its logger was given.
func LogText(attrs []slog.Attr, record slog.Record) string {
	sentence, rest := sentenceOf(record)
	var h consoleHandler
	for _, attr := range slices.Concat(attrs, rest) {
		h = h.with(attr)
	}
	text := sentence + h.attrs
	if h.host != "" && !strings.HasPrefix(text, h.host+": ") {
		text = h.host + ": " + text
	}
	return text
}
