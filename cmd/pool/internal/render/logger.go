package render

import (
	"context"
	"log/slog"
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
	// host leads the message, as it does in an error; attrs follow it.
	host, attrs string
}

func (h consoleHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h consoleHandler) Handle(_ context.Context, record slog.Record) error {
	sentence, rest := sentenceOf(record)
	for _, attr := range rest {
		h = h.with(attr)
	}
	text := sentence + h.attrs
	if h.host != "" && !strings.HasPrefix(text, h.host+": ") {
		text = h.host + ": " + text
	}
	if record.Level >= slog.LevelWarn {
		text = "warning: " + text
	}
	h.console.Say("%s", text)
	return nil
}

func (h consoleHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h = h.with(attr)
	}
	return h
}

// WithGroup does nothing, as the library groups no attributes.
func (h consoleHandler) WithGroup(string) slog.Handler { return h }

func (h consoleHandler) with(attr slog.Attr) consoleHandler {
	key, value := attr.Key, attr.Value.Resolve().String()
	switch {
	case attr.Equal(slog.Attr{}):
	case key == "host":
		h.host = value
	case value == "" || strings.ContainsAny(value, " \"\n"):
		h.attrs += " " + key + "=" + strconv.Quote(value)
	default:
		h.attrs += " " + key + "=" + value
	}
	return h
}
