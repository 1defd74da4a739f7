//go:build linux

package fakehost

import (
	"bytes"
	"encoding/binary"
	"io"
)

// framed is a link's end that gives yamux each frame only once all of it has come. Yamux holds a mutex
// while it reads a body, and time would stand still if a silence or a pause had anyone wait for that.
type framed struct {
	*conn
	frame bytes.Buffer
}

func (f *framed) Read(p []byte) (int, error) {
	if f.frame.Len() == 0 {
		if err := f.receive(); err != nil {
			f.frame.Reset()
			return 0, err
		}
	}
	return f.frame.Read(p)
}

func (f *framed) receive() error {
	const headerSize, typeAt, lengthAt, typeData = 12, 1, 8, 0
	if _, err := io.CopyN(&f.frame, f.conn, headerSize); err != nil {
		return err
	}
	header := f.frame.Bytes()
	if header[typeAt] != typeData {
		return nil
	}
	_, err := io.CopyN(&f.frame, f.conn, int64(binary.BigEndian.Uint32(header[lengthAt:])))
	return err
}
