package rpc

import (
	"bufio"
	"bytes"
	"errors"
)

// MaxMessage is the longest line that is read. It has room for the 16 MiB of words of the largest sweep.
const MaxMessage = 32 << 20

// readLine returns the first limit bytes of a line, without white space around them, and passes over the rest.
func readLine(r *bufio.Reader, limit int) (line []byte, whole bool, err error) {
	whole = true
	for {
		var part []byte
		part, err = r.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		room := limit - len(line)
		whole = whole && len(part) <= room
		line = append(line, part[:min(len(part), room)]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))), whole, err
		}
	}
}
