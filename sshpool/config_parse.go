package sshpool

import (
	"time"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool/internal/config"
)

// ParseHosts reads a list such as "gpu[01-04],big,user@host:2222,[::1]:22", whose items
// are those of a bare entry under hosts. The error is a [*ConfigError].
//
// A host's name depends on its item alone. A port other than 22 is part of it, so
// "localhost:2201" is named localhost-2201. An IPv6 address is named "ip6-" and the
// address with "_" for ":".
func ParseHosts(list string) ([]Host, error) {
	parsed, problems := parse.Hosts(list)
	if len(problems) > 0 {
		return nil, &ConfigError{Problems: problems}
	}
	hosts := make([]Host, len(parsed))
	for i, h := range parsed {
		hosts[i] = Host{Name: h.Name, Hostname: h.Hostname, User: h.User, Port: h.Port}
	}
	return hosts, nil
}

// ParseWorker reads a JSON object that has the keys of a worker in a config file, and lays it over
// base as a file is laid over its includes. Relative paths start at dir, and a leader is one of the
// config's Workers. The result is valid. The error is a [*ConfigError] that lists every problem.
func (c Config) ParseWorker(base deploy.Worker, object []byte, dir string) (deploy.Worker, error) {
	w, problems := config.OverlayWorker(base, object, dir, c.Workers, configDisk{})
	if len(problems) > 0 {
		return deploy.Worker{}, &ConfigError{Problems: problems}
	}
	w.Name = nameOf(w)
	return w, nil
}

// ParseSize reads a size as a config file does: "64G", "64 GB", "1.5TiB". Every unit is
// binary, and a bare number is MiB.
func ParseSize(text string) (elastic.Bytes, error) { return parse.Size(text) }

// ParseCPU reads a request's CPU and MaxCPU as a config file does: "2-8" gives 2 and 8,
// and "2" gives 2 and 0.
func ParseCPU(text string) (least, most int, err error) { return parse.CPU(text) }

// ParseDuration reads a duration as a config file does: Go's, and days ("2d12h"). It
// refuses a negative one, and a bare number other than 0.
func ParseDuration(text string) (time.Duration, error) { return parse.Duration(text) }
