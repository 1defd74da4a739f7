package workerkey

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/internal/parse"
)

// compound is a value that a file writes with YAML's own means, and a flag in one word.
func compound[T any](form, operand string, target *T, read func(Field) T, set func(string) error) Value {
	return Value{Form: form, Operand: operand, Set: set, read: func(f Field) { *target = read(f) }}
}

// entries is a compound to which each use of the flag adds.
func entries[T any](form, operand string, target *T, read func(Field) T, add func(string) error) Value {
	v := compound(form, operand, target, read, add)
	v.Adds = true
	return v
}

func pairs(target *map[string]string) Value {
	return entries("pairs", "K=V", target, Field.Pairs, parse.AddPair(target))
}

func env(target *map[string]string) Value {
	return entries("pairs", "K=V", target, Field.Pairs, func(text string) error {
		if !strings.Contains(text, "=") {
			value, ok := os.LookupEnv(text)
			if !ok {
				return fmt.Errorf("%q is neither KEY=VALUE nor a variable that is set here", text)
			}
			text += "=" + value
		}
		return parse.AddPair(target)(text)
	})
}

func hostPath(target *string) Value {
	return compound("text", "DIR", target, Field.HostPath, text("", target).Set)
}

func script(target *[]string) Value {
	return compound("command", "SCRIPT", target, Field.Command, parse.Into(target, parse.Script))
}

// command drops the programs, as its script is no list of arguments for them.
func command(w *deploy.Worker) Value {
	return compound("command", "SCRIPT", &w.Command, Field.Command, func(text string) error {
		w.Programs = nil
		return parse.Into(&w.Command, parse.Script)(text)
	})
}

func programs(target *map[string]string) Value {
	return entries("programs", "linux/ARCH=PATH", target, Field.Programs, func(text string) error {
		if platform, path, ok := strings.Cut(text, "="); ok {
			text = platform + "=" + parse.ExpandHome(path)
		}
		return parse.AddPair(target)(text)
	})
}

// hosts lets the flags add to each other, and together replace the file's.
func hosts(target *[]string) Value {
	var given []string
	return compound("texts", "HOSTS", target, Field.HostNames, func(text string) error {
		err := parse.AddHostNames(&given)(text)
		*target = given
		return err
	})
}

// leader leaves a worker of just that name, for the caller to look up among the others.
func leader(target **deploy.Worker) Value {
	read := func(f Field) *deploy.Worker { return &deploy.Worker{Name: f.Text()} }
	return compound("text", "WORKER", target, read, func(text string) error {
		name, err := parse.Name(text)
		*target = &deploy.Worker{Name: name}
		return err
	})
}

// files returns the values of --file and --exclude. A pattern holds for the files on either side of it.
func files(target *[]deploy.File) (file, exclude Value) {
	var patterns []string
	file = entries("files", "PATH[:DEST]", target, Field.Files, func(text string) error {
		added, err := readFile(text)
		added.Exclude = patterns
		*target = append(slices.Clip(*target), added)
		return err
	})
	exclude = Value{Operand: "PATTERN", Adds: true, Set: func(pattern string) error {
		patterns = append(slices.Clip(patterns), pattern)
		*target = slices.Clone(*target)
		for i, f := range *target {
			(*target)[i].Exclude = append(slices.Clip(f.Exclude), pattern)
		}
		return nil
	}}
	return file, exclude
}

// readFile splits at the last colon, unless a file has the whole text as its name.
func readFile(text string) (deploy.File, error) {
	file := deploy.File{Path: parse.ExpandHome(text)}
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 {
		if _, err := os.Lstat(file.Path); err != nil {
			file = deploy.File{Path: parse.ExpandHome(text[:colon]), Dest: text[colon+1:]}
		}
	}
	if file.Path == "" {
		return file, errors.New("it needs a path")
	}
	return file, nil
}

func secrets(target *[]deploy.Secret) Value {
	return entries("secrets", "NAME=SOURCE", target, Field.Secrets, func(text string) error {
		name, source, _ := strings.Cut(text, "=")
		kind, where, _ := strings.Cut(source, ":")
		if name == "" || where == "" || (kind != "file" && kind != "env") {
			return errors.New("write NAME=file:PATH or NAME=env:VAR; the value itself never goes on a command line")
		}
		secret := deploy.Secret{Name: name, Env: where}
		if kind == "file" {
			secret = deploy.Secret{Name: name, File: parse.ExpandHome(where)}
		}
		others := slices.DeleteFunc(slices.Clone(*target), func(s deploy.Secret) bool { return s.Name == name })
		*target = slices.Concat(others, []deploy.Secret{secret})
		return nil
	})
}

// steps adds steps that are like the model but for their command.
func steps(target *[]deploy.Step, model deploy.Step) Value {
	return entries("steps", "SCRIPT", target, Field.Steps, func(text string) (err error) {
		model.Command, err = parse.Script(text)
		*target = append(slices.Clip(*target), model)
		return err
	})
}

func ready(target *deploy.Ready) Value {
	v := entries("ready", "SIGN", target, Field.Ready, func(text string) error {
		switch kind, rest, _ := strings.Cut(text, ":"); {
		case parse.Is(text, "port"):
			target.Port = true
		case kind == "log" && rest != "":
			target.Log = rest
		case kind == "command" && rest != "":
			target.Command = deploy.Shell(rest)
		default:
			return fmt.Errorf("%q is none of port, log:REGEXP and command:SCRIPT", text)
		}
		return nil
	})
	v.Words = []string{"port"}
	return v
}
