package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// MaxFrame bounds a frame, so that a peer that sends garbage costs little.
const MaxFrame = 64 << 20

// WriteFrame sends the payload behind its length, in one write.
func WriteFrame(w io.Writer, payload []byte) error {
	if len(payload) > MaxFrame {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(payload), MaxFrame)
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(payload)), uint32(len(payload)))
	_, err := w.Write(append(frame, payload...))
	return err
}

// ReadFrame reads one frame and not a byte more. Memory grows with what arrives, not
// with the length that the peer claims.
func ReadFrame(r io.Reader) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	claimed := binary.BigEndian.Uint32(head[:])
	if claimed > MaxFrame {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d", claimed, MaxFrame)
	}
	var payload []byte
	for size := int(claimed); len(payload) < size; {
		have := len(payload)
		step := min(size-have, max(have, 1<<20))
		payload = slices.Grow(payload, step)[:have+step]
		if _, err := io.ReadFull(r, payload[have:]); err != nil {
			return nil, fmt.Errorf("a message was cut short: %w", err)
		}
	}
	return payload, nil
}
