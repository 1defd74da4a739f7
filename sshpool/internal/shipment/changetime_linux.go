package shipment

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime is the one timestamp that no tool can set back.
func changeTime(info fs.FileInfo) time.Time {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return time.Unix(stat.Ctim.Unix())
	}
	return info.ModTime()
}
