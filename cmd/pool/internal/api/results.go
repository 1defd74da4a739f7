package api

import (
	"context"
	"io"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

type logsParams struct {
	ID     string `json:"id"`
	Follow bool   `json:"follow"`
	Tail   *int   `json:"tail"`
}

// outputParams are those of the notification "output".
type outputParams struct {
	callParams
	// ID is the node's or the job's, and Rank that of a node in a job's gang.
	ID     string `json:"id"`
	Rank   int    `json:"rank"`
	Stream string `json:"stream"`
	Data   []byte `json:"data"`
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (s *Server) logs(ctx context.Context, p logsParams) (any, error) {
	if p.Follow {
		var cancel context.CancelFunc
		ctx, cancel = s.whileAttended(ctx)
		defer cancel()
	} else {
		if err := s.reading.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer s.reading.Release(1)
	}
	stream := func(id string, rank int, name string) io.Writer {
		return writerFunc(func(data []byte) (int, error) {
			return len(data), s.conn.Notify(ctx, "output", outputParams{callParams{callOf(ctx)}, id, rank, name, data})
		})
	}
	options := sshpool.LogOptions{Follow: p.Follow, Tail: p.Tail}
	if id := sshpool.JobID(p.ID); id.Valid() {
		output := func(job sshpool.JobID, rank, _ int) (stdout, stderr io.Writer) {
			return stream(string(job), rank, "stdout"), stream(string(job), rank, "stderr")
		}
		return nil, s.Pool.JobLogs(ctx, id, sshpool.JobLogOptions{LogOptions: options, Output: output})
	}
	options.Stdout, options.Stderr = stream(p.ID, 0, "stdout"), stream(p.ID, 0, "stderr")
	return nil, s.Pool.Logs(ctx, elastic.NodeID(p.ID), options)
}

type copyParams struct {
	ID   string `json:"id"`
	Path string `json:"path"`
	Dest string `json:"dest"`
}

func (s *Server) copy(ctx context.Context, p copyParams) (any, error) {
	if id := sshpool.JobID(p.ID); id.Valid() {
		return nil, s.Pool.CopyJobs(ctx, id, p.Path, p.Dest)
	}
	return nil, s.Pool.Copy(ctx, elastic.NodeID(p.ID), p.Path, p.Dest)
}
