package surface

import (
	"regexp"
	"strings"
)

var (
	metricType   = regexp.MustCompile(`^# TYPE (\w+) (\w+)`)
	metricSeries = regexp.MustCompile(`^(\w+)\{(.*)\}`)
	metricLabel  = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
)

// Metrics describes the metrics in Prometheus's text format, with their types and their labels' names.
func Metrics(text string) Surface {
	s := Surface{}
	for line := range strings.Lines(text) {
		if match := metricType.FindStringSubmatch(line); match != nil {
			s.Add("metric "+match[1], "is a "+match[2])
		}
		if match := metricSeries.FindStringSubmatch(line); match != nil {
			for _, label := range metricLabel.FindAllStringSubmatch(match[2], -1) {
				s.Add("metric "+match[1], "has the label "+label[1])
			}
		}
	}
	return s
}
