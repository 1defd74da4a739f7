package config

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/pool/pool/internal/parse"
)

// hosts yields each host of the top-level key hosts: its name, and a mapping of its keys.
// Ranges are expanded by then, and "user@host:port" is taken apart into those keys.
func (f field) hosts() iter.Seq2[string, field] {
	return func(yield func(string, field) bool) {
		if len(f.value.children) > parse.MaxHosts {
			f.errorf("%v", parse.ErrTooManyHosts)
			return
		}
		var failed *value
		for _, host := range f.value.children {
			// The rest of a range would only repeat the problems of its first host.
			if failed != nil && failed.file == host.file && failed.line == host.line && failed.text == host.text {
				continue
			}
			before := f.report.raised
			if !yield(host.key, field{host, f.join(host.text), f.report}) {
				return
			}
			if f.report.raised > before {
				failed = host
			}
		}
	}
}

// hostsByName turns one file's list of entries into a mapping, which merges like any other.
func hostsByName(f field) *value {
	hosts := &value{kind: mapping, key: f.value.key, file: f.value.file, line: f.value.line}
	if f.value.kind == mapping && f.value.child("name") == nil {
		f.errorf(`it takes a list: begin each host with "- name: ", or just "- " before a bare name`)
		return hosts
	}
	lines := map[string]int{}
	for entry := range f.items() {
		var repeated []string
		for _, host := range expandEntry(entry) {
			if _, listed := lines[host.key]; listed {
				repeated = append(repeated, host.key)
				continue
			}
			if len(hosts.children) == parse.MaxHosts {
				entry.errorf("%v", parse.ErrTooManyHosts)
				return hosts
			}
			lines[host.key] = host.line
			hosts.children = append(hosts.children, host)
		}
		if len(repeated) == 1 {
			entry.errorf("%s is already listed on line %d", repeated[0], lines[repeated[0]])
		} else if len(repeated) > 1 {
			entry.errorf("%s is already listed on line %d, and %d more of this entry are listed too",
				repeated[0], lines[repeated[0]], len(repeated)-1)
		}
	}
	return hosts
}

// expandEntry returns the hosts that one entry stands for.
func expandEntry(entry field) []*value {
	name, ok := entryName(entry)
	if !ok {
		return nil
	}
	words := name.names()
	entry.path = entry.join(name.value.text)
	shared := slices.DeleteFunc(slices.Clone(entry.value.children), func(v *value) bool { return v == name.value })
	if len(words) > 1 && !entry.spend((len(words)-1)*(&value{children: shared}).weight()) {
		return nil
	}
	parsed := name.parseHosts(words)
	if len(parsed) == 0 {
		reportUnknownKeys(entry)
		return nil
	}
	paired := pairedRanges(entry, shared, len(parsed))

	var hosts []*value
	for i, word := range parsed {
		host := &value{kind: mapping, key: word.Name, text: name.value.text, file: entry.value.file, line: entry.value.line}
		for _, key := range shared {
			if texts := paired[key]; texts != nil {
				key = key.withText(key.key, texts[i])
			}
			host.children = append(host.children, key)
		}
		addImpliedKeys(entry, host, name.value, word)
		hosts = append(hosts, host)
	}
	return hosts
}

// entryName finds the text that names an entry: the entry itself, its name, or failing
// that its hostname.
func entryName(entry field) (field, bool) {
	name := entry
	switch entry.value.kind {
	case null:
		return entry, false
	case list:
		entry.errorf("an entry is a name or a mapping, not a list; put one that begins with [ in quotes")
		return entry, false
	case mapping:
		key := entry.value.child("name")
		if key == nil {
			key = entry.value.child("hostname")
		}
		if key == nil {
			entry.errorf(`this entry has no name; begin it with "- name: "`)
			reportUnknownKeys(entry)
			return entry, false
		}
		name = entry.at(key)
	case scalar:
	}
	if name.value.kind != list && name.value.kind != mapping && strings.Trim(name.Text(), ", ") == "" {
		name.errorf("a host's name cannot be empty")
	}
	return name, true
}

// reportUnknownKeys checks the keys of an entry that yields no host to read them from.
func reportUnknownKeys(entry field) {
	if entry.value.kind == mapping {
		entry.keys(hostKeys)(func(string, field) bool { return true })
	}
}

// pairedRanges expands an entry's hostname and address, which run in step with its name.
func pairedRanges(entry field, keys []*value, hosts int) map[*value][]string {
	var paired map[*value][]string
	for _, key := range keys {
		if (key.key != "hostname" && key.key != "address") || key.kind != scalar || (hosts == 1 && !strings.Contains(key.text, "[")) {
			continue
		}
		f := entry.at(key)
		texts := f.names()
		if len(texts) != hosts {
			if len(texts) > 0 {
				f.errorf("it must be a range as long as the name's: the name gives %d, and this %d", hosts, len(texts))
			}
			texts = make([]string, hosts)
		}
		if paired == nil {
			paired = map[*value][]string{}
		}
		paired[key] = texts
	}
	return paired
}

// addImpliedKeys adds the keys that a name such as "user@host:port" implies.
func addImpliedKeys(entry field, host, name *value, word parse.Host) {
	add := func(key, text string) {
		if given := host.child(key); given == nil {
			host.children = append(host.children, name.withText(key, text))
		} else if given.text != text {
			entry.at(given).errorf("the entry's %s gives this too; keep one of the two", name.key)
		}
	}
	if word.User != "" {
		add("user", word.User)
	}
	if word.Port != 0 {
		add("port", strconv.Itoa(word.Port))
	}
	if word.Hostname != "" && host.child("hostname") == nil {
		add("hostname", word.Hostname)
	}
}

// withText returns a scalar that is said to be on v's line.
func (v *value) withText(key, text string) *value {
	return &value{kind: scalar, key: key, text: text, file: v.file, line: v.line}
}

// names reads a single value as a list of patterns.
func (f field) names() []string {
	text := f.Text()
	// A list costs its reading even if it then fails.
	if !f.spend(strings.Count(text, ",")) {
		return nil
	}
	names, errs := parse.Ranges(text)
	for _, err := range errs {
		f.errorf("%v", err)
	}
	weight := 0
	for _, name := range names {
		weight += 1 + len(name)/bytesPerValue
	}
	if !f.spend(weight) {
		return nil
	}
	return names
}

// parseHosts stops at the first bad word, since the rest of a range would fail alike.
func (f field) parseHosts(words []string) []parse.Host {
	hosts := make([]parse.Host, len(words))
	for i, word := range words {
		var err error
		if hosts[i], err = parse.OneHost(word); err != nil {
			f.errorf("%v", err)
			return nil
		}
	}
	return hosts
}
