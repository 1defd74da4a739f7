package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
)

// OverlayWorker reads a worker's keys from a JSON object, on top of base, and lists the problems of the result.
func OverlayWorker(base deploy.Worker, object []byte, dir string, leaders map[string]deploy.Worker, disk Disk) (deploy.Worker, []string) {
	c := converter{file: &source{name: "worker", folder: dir}, report: newReport(disk)}
	root, err := c.convertJSON(object)
	if err != nil {
		return base, []string{"worker: " + err.Error()}
	}
	entry := field{value: root, report: c.report}
	w := base
	if root.child("command") != nil {
		// The base's programs would take the new command for their arguments.
		w.Programs = nil
	}
	entry.readWorker(&w)
	w = withEntriesOf(base, w)
	if named := root.child("leader"); named != nil {
		w.Leader = entry.at(named).leaderAmong(leaders)
	}
	for _, problem := range Split(w.Validate()) {
		entry.blame(problem)
	}
	return w, c.report.lines()
}

// convertJSON does not hand the text to the YAML parser, which refuses the pairs of \u escapes
// that most JSON libraries write for an emoji.
func (c *converter) convertJSON(text []byte) (*value, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil {
		return nil, fmt.Errorf("it takes an object of keys: %w", err)
	}
	return c.convert(nodeOf(object), "", 0)
}

func nodeOf(decoded any) *yaml.Node {
	switch decoded := decoded.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
	case []any:
		n := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
		for _, item := range decoded {
			n.Content = append(n.Content, nodeOf(item))
		}
		return n
	case map[string]any:
		n := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"}
		for _, key := range slices.Sorted(maps.Keys(decoded)) {
			n.Content = append(n.Content, nodeOf(key), nodeOf(decoded[key]))
		}
		return n
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: fmt.Sprint(decoded)}
}

// withEntriesOf adds those of the base's labels, variables, tags and secrets that the worker has not set.
func withEntriesOf(base, w deploy.Worker) deploy.Worker {
	w.Request.Labels = union(base.Request.Labels, w.Request.Labels)
	w.Env = union(base.Env, w.Env)
	w.Tags = union(base.Tags, w.Tags)
	for _, secret := range base.Secrets {
		if !slices.ContainsFunc(w.Secrets, func(s deploy.Secret) bool { return s.Name == secret.Name }) {
			w.Secrets = append(w.Secrets, secret)
		}
	}
	return w
}

func union(base, over map[string]string) map[string]string {
	if len(base) == 0 {
		return over
	}
	all := maps.Clone(base)
	maps.Copy(all, over)
	return all
}

func (f field) leaderAmong(workers map[string]deploy.Worker) *deploy.Worker {
	name := f.Text()
	leader, found := workers[name]
	if found {
		leader.Name = cmp.Or(leader.Name, name)
		return &leader
	}
	if name != "" {
		f.errorf("there is no worker %s", parse.Quote(name))
	}
	return nil
}
