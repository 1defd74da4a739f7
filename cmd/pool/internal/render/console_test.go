package render

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
)

func TestLogRecordsArePlainLines(t *testing.T) {
	var out strings.Builder
	log := NewConsole(&out).Logger(slog.LevelInfo)
	log.Debug("dialling")
	log.Info("building the agent")
	log.With("host", "gpu01").Warn("reconnecting", "error", "no \x1b[1mroute", "try", 2)
	assert.Equal(t, "pool: building the agent\n"+`pool: warning: gpu01: reconnecting error="no \x1b[1mroute" try=2`+"\n", out.String())
}

func TestProgressGivesWayToMessagesAndGoesWhenDone(t *testing.T) {
	var out strings.Builder
	console := NewConsole(&out)
	console.Progress("gpu01", elastic.MiB, 4*elastic.MiB)
	assert.Contains(t, out.String(), "25%  1 MiB of 4 MiB to gpu01")
	console.Say("hello")
	assert.True(t, strings.HasSuffix(out.String(), "\r"+eraseLine+"pool: hello\n"))
	console.Progress("gpu02", elastic.MiB, 4*elastic.MiB)
	assert.Contains(t, out.String(), "2 MiB of 8 MiB to 2 hosts")
	console.Progress("gpu01", 4*elastic.MiB, 4*elastic.MiB)
	console.Progress("gpu02", 4*elastic.MiB, 4*elastic.MiB)
	assert.True(t, strings.HasSuffix(out.String(), "\r"+eraseLine))
}

func TestMessagesReturnTheCursorInRawMode(t *testing.T) {
	var out strings.Builder
	console := NewConsole(&out)
	console.SetRaw(true)
	console.Say("one\ntwo")
	assert.Equal(t, "pool: one\r\n  two\r\n", out.String())
}
