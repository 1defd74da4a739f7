package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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
		"size":              {"#" + strings.Repeat("x", maxBytes), "limit of 8 MiB"},
		"dense file":        {"hosts: [" + strings.Repeat("a,", 2_000_000) + "]", "punctuation marks"},
		"nesting":           {"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "limit of 32 levels"},
		"alias of itself":   {"a: &a [*a, *a]", "an alias holds itself"},
		"alias bomb":        {bomb, "limit of 400000 values"},
		"long text aliased": {"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]", "limit of 400000 values"},
		"long value":        {"owner: " + strings.Repeat("x", maxText+1), "limit of 128 KiB"},
		"wide mapping":      {configLines(maxKeys+1, "k%d:\n"), "more keys than the limit"},
		"one range":         {"hosts: node[1-999999999]", "more hosts than the limit"},
		"many ranges":       {"hosts:\n" + configLines(1000, "- r%dn[1-9999]\n"), "more hosts than the limit"},
		"range of labels":   {"hosts:\n- name: n[1-9999]\n  labels: {" + configLines(1000, "k%d: v,") + "}", "limit of 400000 values"},
		"range of GPUs":     {"hosts:\n- name: n[1-9999]\n  gpus: 256", "limit of 400000 values"},
		"workers":           {"workers:\n" + configLines(maxWorkers+1, " w%d: {command: x}\n"), "more workers than the limit"},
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
