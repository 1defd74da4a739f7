package shipment

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Content reads the blobs' bytes one after another, and tells progress how many so far.
// It fails for a blob that is not of this shipment, so a host gets nothing else by asking.
func (s *Shipment) Content(blobs []wire.Blob, progress func(sent int64)) io.ReadCloser {
	return &content{sources: s.sources, blobs: blobs, progress: progress}
}

type content struct {
	sources  map[string]string
	blobs    []wire.Blob
	progress func(int64)
	file     *os.File
	left     int64
	sent     int64
}

func (c *content) Read(p []byte) (int, error) {
	for c.left <= 0 {
		_ = c.Close()
		if len(c.blobs) == 0 {
			return 0, io.EOF
		}
		var err error
		if c.file, err = os.Open(c.sources[c.blobs[0].Hash]); err != nil {
			return 0, err
		}
		c.left, c.blobs = c.blobs[0].Size, c.blobs[1:]
	}
	n, err := c.file.Read(p[:min(int64(len(p)), c.left)])
	c.left, c.sent = c.left-int64(n), c.sent+int64(n)
	c.progress(c.sent)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s changed while it was being sent", c.file.Name())
	}
	return n, err
}

func (c *content) Close() error {
	file := c.file
	if c.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
