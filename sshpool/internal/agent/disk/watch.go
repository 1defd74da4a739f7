//go:build linux

package disk

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pollEvery is how often a folder's time is looked at if inotify will not watch it. An editor on
// the host often uses up all of an account's watches.
const pollEvery = 100 * time.Millisecond

type watcher struct {
	changed func(name string)
	// events is nil if the account has no inotify instance left.
	events *os.File
	fd     int
	closed chan struct{}
	polled map[string]bool
}

func (host) Watch(changed func(name string)) Watcher {
	w := &watcher{changed: changed, closed: make(chan struct{}), polled: map[string]bool{}}
	var err error
	if w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		w.events = os.NewFile(uintptr(w.fd), "inotify")
		go w.read()
	}
	return w
}

func (w *watcher) Add(dir string) {
	const entries = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR
	if w.polled[dir] {
		return
	}
	_, err := unix.InotifyAddWatch(w.fd, dir, entries)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		w.polled[dir] = true
		go w.poll(dir, timeOf(dir))
	}
}

// Close does not wait: the kernel takes some milliseconds to let go of the watches.
func (w *watcher) Close() {
	close(w.closed)
	go w.events.Close() //nolint:errcheck // Nothing was written to it.
}

func (w *watcher) read() {
	buffer := make([]byte, 16<<10)
	for {
		n, err := w.events.Read(buffer)
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			// The last field of an event is the length of the name that follows it, padded with NULs.
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[unix.SizeofInotifyEvent-4:]))
			w.changed(unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]))
			rest = rest[end:]
		}
	}
}

func (w *watcher) poll(dir string, last time.Time) {
	for tick := time.Tick(pollEvery); ; {
		select {
		case <-w.closed:
			return
		case <-tick:
		}
		if now := timeOf(dir); !now.Equal(last) {
			last = now
			w.changed("")
		}
	}
}

func timeOf(dir string) time.Time {
	info, err := os.Stat(dir)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
