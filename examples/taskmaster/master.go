package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

var errDone = errors.New("every task is done")

func master(ctx context.Context, configFile string, policy elastic.Policy) error {
	config, err := sshpool.LoadConfig(configFile)
	if err != nil {
		return err
	}
	config.Logger = slog.Default()
	pool, err := sshpool.New(config)
	if err != nil {
		return err
	}
	defer pool.Close()

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	self, err := deploy.Self()
	if err != nil {
		return err
	}
	self.Master, self.Tunnel = listener.Addr().String(), true
	factory := pool.Factory(self)

	results := make(chan result)
	q := newQueue(results)
	scaler := elastic.NewScaler(reopener{factory, q}, q, policy)
	ctx, end := context.WithCancelCause(ctx)
	var parts sync.WaitGroup
	parts.Go(func() { accept(ctx, listener, q, results) })
	parts.Go(func() { end(feed(ctx, q, scaler, results)) })
	end(scaler.Run(ctx))
	parts.Wait()

	// Run leaves the nodes running. They are this master's to stop, unless another has them now.
	if err = context.Cause(ctx); errors.Is(err, elastic.ErrSuperseded) {
		return err
	} else if errors.Is(err, errDone) {
		err = nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(err, elastic.ShutdownAll(ctx, factory))
}

// feed queues the input and prints the results, until both have ended.
func feed(ctx context.Context, q *queue, scaler *elastic.Scaler, results <-chan result) error {
	lines, input := make(chan string), bufio.NewScanner(os.Stdin)
	go func() { // Nothing interrupts a read of stdin, so this one ends with the process.
		defer close(lines)
		for input.Scan() {
			lines <- input.Text()
		}
	}()
	for next, read, done := lines, 0, 0; next != nil || done < read; {
		select {
		case command, ok := <-next:
			if !ok {
				next = nil
				continue
			}
			read++
			q.add(task{Line: read, Command: command, request: requestOf(command)})
			scaler.Wake()
		case r := <-results:
			done++
			if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := input.Err(); err != nil {
		return err
	}
	return errDone
}

// requestOf reads the "CPU=4" that may begin a command. To the shell, that sets a variable.
func requestOf(command string) elastic.Request {
	var req elastic.Request
	if _, err := fmt.Sscanf(command, "CPU=%d", &req.CPU); err != nil {
		req.CPU = 1
	}
	return req
}

func accept(ctx context.Context, listener net.Listener, q *queue, results chan<- result) {
	var conns sync.WaitGroup
	defer conns.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		conns.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			serve(ctx, conn, q, results)
		})
	}
}

// serve keeps a worker in the queue for as long as its connection lasts.
func serve(ctx context.Context, conn io.ReadWriter, q *queue, results chan<- result) {
	var h hello
	in := json.NewDecoder(conn)
	if in.Decode(&h) != nil || h.CPU < 1 {
		return
	}
	slog.Info("a worker joined", "node", h.Node)
	var sending sync.WaitGroup
	defer sending.Wait()
	w := q.join(h)
	defer q.leave(w)
	sending.Go(func() {
		for t := range w.assigned {
			_ = json.NewEncoder(conn).Encode(t) // A broken connection ends the loop below too.
		}
	})
	for r := (result{}); in.Decode(&r) == nil; r = (result{}) {
		q.finish(w, r.Line)
		select {
		case results <- r:
		case <-ctx.Done():
		}
	}
}
