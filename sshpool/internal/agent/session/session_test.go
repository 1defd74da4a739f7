//go:build linux

package session_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/container"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/session"
	"github.com/pool/pool/sshpool/internal/agent/store"
	"github.com/pool/pool/sshpool/internal/fakehost"
)

type fixture struct {
	*session.Session
	t      *testing.T
	output *session.Output
	in     container.Container
}

func newFixture(t *testing.T, lab *fakehost.Lab, attached bool) fixture {
	sys := lab.Add("a").Login("ann").System()
	in, err := container.NewSubreaper(sys, 0)
	require.NoError(t, err)
	output := session.NewOutput(sys.Disk, "/var/tmp/log", attached)
	t.Cleanup(output.Drain)
	return fixture{session.New(sys.Launcher, output), t, output, in}
}

func (f fixture) start(args ...string) *proc.Child {
	child, err := f.Start(f.in, proc.Command{Path: args[0], Args: args, Stdin: true})
	require.NoError(f.t, err)
	return child
}

// read takes the output from an offset on, as a reader does.
func (f fixture) read(offset int64) (text string, next int64) {
	synctest.Wait()
	reply := store.ReadExcerpt(f.output.From(offset), offset)
	require.Zero(f.t, reply.Skipped)
	for _, chunk := range reply.Chunks {
		text += string(chunk.Data)
	}
	f.output.Consume(reply.Next)
	return text, reply.Next
}

func TestInputThatIsSentAgainIsNotDoubledAndItsEndOutlastsARestart(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		f := newFixture(t, lab, false)
		first := f.start("cat")
		for _, piece := range []string{"one ", "one two"} {
			taken, err := f.Feed(0, []byte(piece), piece != "one ")
			require.NoError(t, err)
			assert.EqualValues(t, len(piece), taken)
		}
		<-first.Done
		<-f.start("cat").Done
		text, _ := f.read(0)
		assert.Equal(t, "one two", text)

		_, err := f.Feed(99, []byte("past a gap"), false)
		assert.Error(t, err)
	})
}

func TestAnAttachedWorkerIsHeldUpRatherThanLoseOutput(t *testing.T) {
	const size = 40 << 20
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		lab.Programs["flood"] = func(p *fakehost.Process) int {
			for range size >> 16 {
				_, _ = p.Stdout.Write(make([]byte, 1<<16))
			}
			return 0
		}
		f := newFixture(t, lab, true)
		f.start("flood")
		time.Sleep(time.Hour)
		require.False(t, f.in.Empty())

		total := 0
		for text, next := f.read(0); text != ""; text, next = f.read(next) {
			total += len(text)
		}
		assert.Equal(t, size, total)
	})
}

func TestALineMatchesHoweverItWasCut(t *testing.T) {
	fakehost.Run(t, func(t *testing.T, lab *fakehost.Lab) {
		f := newFixture(t, lab, false)
		matched := f.output.Expect("^ready$")
		f.start("cat")
		var offset int64
		for _, piece := range []string{"not ready\nrea", "dy\r\n"} {
			select {
			case <-matched:
				require.FailNow(t, "it matched too soon")
			default:
			}
			offset, _ = f.Feed(offset, []byte(piece), false)
			synctest.Wait()
		}
		<-matched

		require.Error(t, f.Signal("SIGNOTHING"))
		require.NoError(t, f.Signal("SIGINT"))
		assert.Equal(t, 130, f.Child().Code)
	})
}
