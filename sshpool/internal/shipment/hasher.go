package shipment

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pool/pool/sshpool/internal/agent/wait"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// settled is how old a change must be before a second one is sure to get another timestamp.
const settled = 2 * time.Second

// Hasher remembers hashes, so that a master that starts many nodes reads each file once.
// The zero value is ready, and it is safe for concurrent use.
type Hasher struct {
	turn  wait.Mutex
	known sync.Map
}

type hashed struct {
	info fs.FileInfo
	blob wire.Blob
}

func (h *Hasher) hashAll(ctx context.Context, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	// Starts that come together take turns, and all but the first find the work done.
	h.turn.Lock()
	defer h.turn.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.NumCPU(), 8))
	for _, it := range items {
		if it.file.Mode.IsRegular() {
			group.Go(func() error { return h.hash(ctx, it) })
		}
	}
	return group.Wait()
}

func (h *Hasher) hash(ctx context.Context, it *item) error {
	if value, ok := h.known.Load(it.source); ok {
		if old, _ := value.(hashed); os.SameFile(old.info, it.info) && old.info.Size() == it.info.Size() && changeTime(old.info).Equal(changeTime(it.info)) {
			it.file.Blob = old.blob
			return nil
		}
	}
	quiet := time.Since(changeTime(it.info)) > settled
	file, err := os.Open(it.source)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, buffer := sha256.New(), make([]byte, min(it.info.Size()+1, 256<<10))
	for size := int64(0); ctx.Err() == nil; {
		n, err := file.Read(buffer)
		sum.Write(buffer[:n])
		if size += int64(n); errors.Is(err, io.EOF) {
			if it.file.Blob = (wire.Blob{Hash: hex.EncodeToString(sum.Sum(nil)), Size: size}); quiet {
				h.known.Store(it.source, hashed{it.info, it.file.Blob})
			}
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
