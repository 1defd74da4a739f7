package sshpool

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/config"
)

// configLines repeats a format that takes the line's number.
func configLines(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

// Allocation stands in for time too, which a busy machine would make a matter of luck.
func TestAConfigPastALimitIsRefusedCheaply(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for name, c := range map[string][2]string{
		"size":              {"#" + strings.Repeat("x", config.MaxBytes), "limit of 8 MiB"},
		"dense file":        {"hosts: [" + strings.Repeat("a,", 2_000_000) + "]", "punctuation marks"},
		"nesting":           {"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "limit of 32 levels"},
		"alias of itself":   {"a: &a [*a, *a]", "an alias holds itself"},
		"alias bomb":        {bomb, "limit of 400000 values"},
		"long text aliased": {"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]", "limit of 400000 values"},
		"long value":        {"owner: " + strings.Repeat("x", config.MaxText+1), "limit of 128 KiB"},
		"wide mapping":      {configLines(config.MaxKeys+1, "k%d:\n"), "more keys than the limit"},
		"one range":         {"hosts: node[1-999999999]", "more hosts than the limit"},
		"many ranges":       {"hosts:\n" + configLines(1000, "- r%dn[1-9999]\n"), "more hosts than the limit"},
		"range of labels":   {"hosts:\n- name: n[1-9999]\n  labels: {" + configLines(1000, "k%d: v,") + "}", "limit of 400000 values"},
		"range of GPUs":     {"hosts:\n- name: n[1-9999]\n  gpus: 256", "limit of 400000 values"},
		"workers":           {"workers:\n" + configLines(config.MaxWorkers+1, " w%d: {command: x}\n"), "more workers than the limit"},
		"workers' hosts":    {"workers:\n" + configLines(1000, " w%d: {command: x, hosts: 'n[1-9999]'}\n"), "limit of 400000 values"},
		"problems":          {configLines(5000, "k%d:\n"), "more problems than these first 1000"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			problems := badConfig(t, c[0])
			runtime.ReadMemStats(&after)
			assert.Contains(t, problems[len(problems)-1], c[1])
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(200<<20))
		})
	}
}

func TestAnEndlessFileIsRefused(t *testing.T) {
	_, err := LoadConfig("/dev/zero")
	assert.ErrorContains(t, err, "limit of 8 MiB")
}

func BenchmarkLoadConfig(b *testing.B) {
	const keys = "    user: lab\n    cpu: 64\n    memory: 512GiB\n    scratch: 2TiB\n    gpus: [0, 1, 2, 3]\n" +
		"    labels: {rack: a, gpu: a100}\n    enabled: true\n    extra_args: [--numa]\n"
	for _, c := range [][2]string{
		{"range", "hosts:\n  - name: n[1-10000]\n    hostname: n[1-10000].lab.example\n" + keys},
		{"written-out", "hosts:\n" + configLines(10_000, "  - name: n%d\n    hostname: n%[1]d.lab.example\n"+keys)},
	} {
		b.Run(c[0], func(b *testing.B) {
			inConfigFolder(b, map[string]string{"pool.yaml": c[1]})
			b.ReportAllocs()
			for b.Loop() {
				loaded, err := LoadConfig("pool.yaml")
				require.NoError(b, err)
				require.Len(b, loaded.Hosts, 10_000)
			}
		})
	}
}
