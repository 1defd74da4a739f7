package cli

import (
	"errors"
	"io"
	"os/signal"
	"syscall"
	"time"
)

// patientInput lets a run go on in the background. Reading the terminal from there would
// suspend the command, and its node would end with its lease.
func patientInput(stdin io.Reader) io.Reader {
	if _, isTerminal := terminalOf(stdin); !isTerminal {
		return stdin
	}
	signal.Ignore(syscall.SIGTTIN)
	return foregroundReader{stdin}
}

// foregroundReader waits until the terminal is this process's to read again.
type foregroundReader struct{ terminal io.Reader }

func (r foregroundReader) Read(p []byte) (int, error) {
	for {
		n, err := r.terminal.Read(p)
		if !errors.Is(err, syscall.EIO) {
			return n, err
		}
		time.Sleep(200 * time.Millisecond)
	}
}
