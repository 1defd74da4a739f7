package web

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/sshpool"
)

// Server shows a pool over HTTP.
type Server struct {
	// Status asks the hosts, as [sshpool.Pool.Status] does. Calls never overlap.
	Status func(context.Context) (sshpool.Status, error)
	// Interval is the pause between two calls of Status.
	Interval time.Duration
	// Names are those that a request may call the server by, beside localhost and any address.
	Names []string
	// Logger is told of broken connections.
	Logger *slog.Logger
}

// Serve answers on the listener, once it has a first sample, until ctx ends or Status fails.
// It closes the listener.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	var latest atomic.Pointer[sample]
	look := func(ctx context.Context) error {
		status, err := s.Status(ctx)
		if err == nil {
			latest.Store(newSample(status, time.Now(), s.Interval))
		}
		return err
	}
	if err := look(ctx); err != nil {
		return err
	}

	server := &http.Server{
		Handler:     guard(s.Names, routes(latest.Load)),
		ErrorLog:    slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error { return repeat(ctx, s.Interval, look) })
	// Whatever ends first is the error, so the server is closed only after that is known.
	<-ctx.Done()
	_ = server.Close()
	_ = group.Wait()
	return context.Cause(ctx)
}

func repeat(ctx context.Context, pause time.Duration, do func(context.Context) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if err := do(ctx); err != nil {
			return err
		}
	}
}

func routes(latest func() *sample) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		send(w, "text/html; charset=utf-8", latest().page)
	})
	mux.HandleFunc("GET /api/status", func(w http.ResponseWriter, _ *http.Request) {
		send(w, "application/json", latest().json)
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		latest().metrics().ServeHTTP(w, r)
	})
	return mux
}

func send(w http.ResponseWriter, contentType string, content func() ([]byte, error)) {
	body, err := content()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body) // A viewer that left needs no telling.
}
