package render

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
)

// Logger prints records of at least that level as plain messages.
func (c *Console) Logger(level slog.Level) *slog.Logger {
	return slog.New(consoleHandler{console: c, level: level})
}

type consoleHandler struct {
	console *Console
	level   slog.Level
	attrs   []slog.Attr
}

func (h consoleHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h consoleHandler) Handle(_ context.Context, record slog.Record) error {
	text := LogText(h.attrs, record)
	if record.Level >= slog.LevelWarn {
		text = "warning: " + text
	}
	h.console.Say("%s", text)
	return nil
}

func (h consoleHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

// WithGroup does nothing, as the library groups no attributes.
func (h consoleHandler) WithGroup(string) slog.Handler { return h }

// LogText words a record for a person, with the attributes that its logger was given.
// The host leads the message, as it does in an error, and the others follow it.
func LogText(attrs []slog.Attr, record slog.Record) string {
	text, rest := sentenceOf(record)
	host := ""
	for _, attr := range slices.Concat(attrs, rest) {
		key, value := attr.Key, attr.Value.Resolve().String()
		switch {
		case attr.Equal(slog.Attr{}):
		case key == "host":
			host = value
		case value == "" || strings.ContainsAny(value, " \"\n"):
			text += " " + key + "=" + strconv.Quote(value)
		default:
			text += " " + key + "=" + value
		}
	}
	if host != "" && !strings.HasPrefix(text, host+": ") {
		text = host + ": " + text
	}
	return text
}
