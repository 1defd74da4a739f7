package elastic

import "encoding/json"

// MarshalJSON writes empty lists, never null.
func (s Status) MarshalJSON() ([]byte, error) {
	type plain Status
	return json.Marshal(plain(s.clone()))
}

// clone has lists of its own, none of them nil.
func (s Status) clone() Status {
	s.Nodes = append([]NodeStatus{}, s.Nodes...)
	s.Waiting = append([]Wait{}, s.Waiting...)
	s.Backoffs = append([]Backoff{}, s.Backoffs...)
	s.Failing = append([]Failure{}, s.Failing...)
	return s
}

// MarshalJSON writes the error as its text, and the request as [Node] does, with its labels and hosts.
func (w Wait) MarshalJSON() ([]byte, error) {
	type plain Wait
	return json.Marshal(struct {
		plain
		Request *requestJSON `json:"request"`
		Err     string       `json:"error"`
	}{plain(w), jsonOf(&w.Request), textOf(w.Err)})
}

// MarshalJSON writes the error and the request as [Wait] does.
func (b Backoff) MarshalJSON() ([]byte, error) {
	type plain Backoff
	return json.Marshal(struct {
		plain
		Request *requestJSON `json:"request"`
		Err     string       `json:"error"`
	}{plain(b), jsonOf(&b.Request), textOf(b.Err)})
}

// requestJSON exists because tags on Request would change what programs have stored of one.
type requestJSON struct {
	NodeRequest
	Labels map[string]string `json:"labels"`
	Hosts  []string          `json:"hosts"`
}

func jsonOf(r *Request) *requestJSON {
	if r == nil {
		return nil
	}
	out := &requestJSON{
		NodeRequest: NodeRequest{
			CPU:       r.CPU,
			MaxCPU:    r.MaxCPU,
			Memory:    r.Memory,
			Scratch:   r.Scratch,
			GPU:       r.GPU,
			GPUMemory: r.GPUMemory,
			GPUShare:  r.GPUShare,
			Exclusive: r.Exclusive,
		},
		Labels: r.Labels,
		Hosts:  append([]string{}, r.Hosts...),
	}
	if out.Labels == nil {
		out.Labels = map[string]string{}
	}
	return out
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
