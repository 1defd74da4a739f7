package dask

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const (
	example = "such as http://head:8787"
	// turnOn names the two modules that are needed. The setting replaces Dask's own list.
	turnOn = `its HTTP API is off by default; start it with
  DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='["distributed.http.scheduler.api", "distributed.http.scheduler.info"]' dask scheduler
or add those modules to distributed.scheduler.http.routes in its config`
	// mostReply is room for a list of tens of thousands of workers.
	mostReply = 128 << 20
)

// Scheduler is a Dask scheduler, as an [elastic.Queue].
type Scheduler struct {
	base   *url.URL
	client *http.Client
}

// New takes the address of the scheduler's dashboard, with or without "http://". It calls nothing.
func New(address string) (*Scheduler, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Hostname() == "" || (base.Scheme != "http" && base.Scheme != "https") {
		// The address may hold a password, so it is not repeated.
		return nil, errors.New("give the address of the scheduler's dashboard, " + example)
	}
	// With no kept connection there is nothing to close.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &Scheduler{base: base, client: &http.Client{Transport: transport}}, nil
}

// call is fetch for the API, whose answers are JSON.
func (s *Scheduler) call(ctx context.Context, path string, body, reply any) error {
	text, err := s.fetch(ctx, path, body)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, reply); err != nil {
		return fmt.Errorf("the answer to /%s from %s is not that of a Dask dashboard: %w", path, s.base.Host, err)
	}
	return nil
}

// fetch posts the body, or gets if it is nil.
func (s *Scheduler) fetch(ctx context.Context, path string, body any) ([]byte, error) {
	method, content := http.MethodGet, []byte(nil)
	if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, s.base.JoinPath(path).String(), bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		// The *url.Error itself names the path, which would make one outage read as several.
		return nil, fmt.Errorf("cannot reach the Dask dashboard at %s: %w", s.base.Host, cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return io.ReadAll(io.LimitReader(response.Body, mostReply))
	case http.StatusNotFound:
		return nil, fmt.Errorf("the Dask scheduler at %s has no /%s: %s", s.base.Host, path, turnOn)
	}
	return nil, fmt.Errorf("the Dask scheduler at %s answered /%s with %s", s.base.Host, path, response.Status)
}
