package config

import "github.com/pool/pool/deploy"

func (f Field) programs() map[string]string {
	var programs map[string]string
	for platform, field := range f.entries() {
		if path := field.LocalPath(); path != "" {
			if programs == nil {
				programs = map[string]string{}
			}
			programs[platform] = path
		}
	}
	return programs
}

func (f Field) files() []deploy.File {
	var files []deploy.File
	for item := range f.Items() {
		var file deploy.File
		if item.value.kind != mapping {
			files = append(files, deploy.File{Path: item.shippedPath()})
			continue
		}
		for key, field := range item.Keys(FileKeys) {
			switch key {
			case "path":
				file.Path = field.shippedPath()
			case "dest":
				file.Dest = field.Text()
			case "exclude":
				file.Exclude = field.Texts()
			}
		}
		files = append(files, file)
	}
	return files
}

// secrets does not repeat a bare value in its problem: that may be the secret itself.
func (f Field) secrets() []deploy.Secret {
	var secrets []deploy.Secret
	for name, entry := range f.entries() {
		if entry.IsNull() {
			continue
		}
		if entry.value.kind != mapping {
			entry.Errorf("it takes {file: PATH} or {env: VARIABLE}; a secret's value does not belong in the config")
			continue
		}
		secret := deploy.Secret{Name: name}
		for key, field := range entry.Keys(SecretKeys) {
			switch key {
			case "file":
				secret.File = field.LocalPath()
			case "env":
				secret.Env = field.Text()
			}
		}
		secrets = append(secrets, secret)
	}
	return secrets
}

func (f Field) steps() []deploy.Step {
	var steps []deploy.Step
	for item := range f.Items() {
		var step deploy.Step
		if item.value.kind != mapping {
			steps = append(steps, deploy.Step{Command: item.Command()})
			continue
		}
		for key, field := range item.Keys(StepKeys) {
			switch key {
			case "command":
				step.Command = field.Command()
			case "once":
				step.Once = field.Bool(false)
			}
		}
		steps = append(steps, step)
	}
	return steps
}
