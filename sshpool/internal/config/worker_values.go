package config

import (
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
)

// Programs reads local paths by platform.
func (f field) Programs() map[string]string {
	var programs map[string]string
	for platform, child := range f.entries() {
		if path := child.localPath(); path != "" {
			if programs == nil {
				programs = map[string]string{}
			}
			programs[platform] = path
		}
	}
	return programs
}

// Files reads paths, or mappings of their keys.
func (f field) Files() []deploy.File {
	var files []deploy.File
	for item := range f.items() {
		var file deploy.File
		if item.value.kind != mapping {
			files = append(files, deploy.File{Path: item.shippedPath()})
			continue
		}
		for key, child := range item.keys(fileKeys) {
			switch key {
			case "path":
				file.Path = child.shippedPath()
			case "dest":
				file.Dest = child.Text()
			case "exclude":
				file.Exclude = child.texts()
			}
		}
		files = append(files, file)
	}
	return files
}

// Secrets does not repeat a bare value in its problem: that may be the secret itself.
func (f field) Secrets() []deploy.Secret {
	var secrets []deploy.Secret
	for name, entry := range f.entries() {
		if entry.isNull() {
			continue
		}
		if entry.value.kind != mapping {
			entry.errorf("it takes {file: PATH} or {env: VARIABLE}; a secret's value does not belong in the config")
			continue
		}
		secret := deploy.Secret{Name: name}
		for key, child := range entry.keys(secretKeys) {
			switch key {
			case "file":
				secret.File = child.localPath()
			case "env":
				secret.Env = child.Text()
			}
		}
		secrets = append(secrets, secret)
	}
	return secrets
}

// Steps reads commands, or mappings of their keys.
func (f field) Steps() []deploy.Step {
	var steps []deploy.Step
	for item := range f.items() {
		var step deploy.Step
		if item.value.kind != mapping {
			steps = append(steps, deploy.Step{Command: item.Command()})
			continue
		}
		for key, child := range item.keys(stepKeys) {
			switch key {
			case "command":
				step.Command = child.Command()
			case "once":
				step.Once = read(child, parse.Bool)
			}
		}
		steps = append(steps, step)
	}
	return steps
}

// Ready reads the word port, or a mapping of signs.
func (f field) Ready() deploy.Ready {
	if f.is("port") {
		return deploy.Ready{Port: true}
	}
	var ready deploy.Ready
	if f.value.kind == scalar || f.value.kind == list {
		f.errorf("it takes the word port, {log: PATTERN} or {command: COMMAND}")
		return ready
	}
	for key, child := range f.keys(readyKeys) {
		switch key {
		case "port":
			ready.Port = read(child, parse.Bool)
		case "log":
			ready.Log = child.Text()
		case "command":
			ready.Command = child.Command()
		}
	}
	return ready
}

// HostNames takes the words that hosts takes, and returns the names that they give.
func (f field) HostNames() []string {
	var names []string
	for item := range f.items() {
		for _, host := range item.parseHosts(item.names()) {
			names = append(names, host.Name)
		}
	}
	return names
}
