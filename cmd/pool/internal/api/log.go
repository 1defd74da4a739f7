package api

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pool/pool/cmd/pool/internal/render"
	"github.com/pool/pool/cmd/pool/internal/rpc"
)

// logBacklog is how many records wait for a client that does not read. Further ones are only counted.
const logBacklog = 1024

// logParams are those of the notification "log".
type logParams struct {
	callParams
	Level string `json:"level"`
	Text  string `json:"text"`
}

// logFeed stands between the library and the client, so that a client that is paused holds up no renewal of a lease.
type logFeed struct {
	level   slog.Level
	records chan logParams
	dropped atomic.Int64
	// closing is closed to end the feed, and closed once it has sent its last record.
	closing, closed chan struct{}
	abandon         context.CancelFunc
}

func newLogFeed(conn *rpc.Conn, level slog.Level) *logFeed {
	ctx, cancel := context.WithCancel(context.Background())
	f := &logFeed{level: level, records: make(chan logParams, logBacklog), closing: make(chan struct{}), closed: make(chan struct{}), abandon: cancel}
	go f.send(ctx, conn)
	return f
}

func (f *logFeed) send(ctx context.Context, conn *rpc.Conn) {
	defer close(f.closed)
	for {
		select {
		case record := <-f.records:
			_ = conn.Notify(ctx, "log", record) // There is nowhere to log that.
		case <-f.closing:
			if len(f.records) == 0 {
				return
			}
		}
		if dropped := f.dropped.Swap(0); dropped > 0 {
			text := fmt.Sprintf("%d log messages were dropped, as they were not being read", dropped)
			_ = conn.Notify(ctx, "log", logParams{Level: "warn", Text: text})
		}
	}
}

// close sends what is left, until the context ends.
func (f *logFeed) close(ctx context.Context) {
	defer f.abandon()
	defer context.AfterFunc(ctx, f.abandon)()
	close(f.closing)
	<-f.closed
}

type logHandler struct {
	feed  *logFeed
	attrs []slog.Attr
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.feed.level }

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	select {
	case h.feed.records <- logParams{callParams{callOf(ctx)}, strings.ToLower(record.Level.String()), render.LogText(h.attrs, record)}:
	default:
		h.feed.dropped.Add(1)
	}
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.feed, slices.Concat(h.attrs, attrs)}
}

// WithGroup does nothing, as the library groups no attributes.
func (h logHandler) WithGroup(string) slog.Handler { return h }
