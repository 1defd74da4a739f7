//go:build compat && linux

package integration

import (
	"strings"
	"testing"

	"github.com/pool/pool/integration/internal/surface"
	"github.com/pool/pool/internal/sshdlab"
)

func TestCompatTheWorkersVariablesAreKept(t *testing.T) {
	t.Parallel()
	released, _ := releasedAndToday(t)
	manual := string(released.read(t, "docs/workers.md"))
	assertSurfaceKept(t, func(build poolBuild) surface.Surface {
		l := newLab(t)
		l.add("a", keys{"cpu": 2, "gpus": 2}, sshdlab.Options{})
		b := buildInLab{build, l}
		secret := l.write(l.path("token"), "secret", 0o600)
		// A gang with all of these has a value for every variable.
		gang := b.start("env -0", "-n", "2", "--cpu", "1", "--gpu", "1", "--port", "auto",
			"--master", "127.0.0.1:1", "--tag", "job-id=7", "--secret", "token=file:"+secret)
		var environments []string
		for id := range strings.FieldsSeq(gang) {
			b.pool("wait", id)
			environments = append(environments, b.pool("logs", id))
		}
		return surface.Variables(manual, environments...)
	})
}
