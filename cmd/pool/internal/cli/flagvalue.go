package cli

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/sshpool"
)

// parsed adapts a parser to [pflag.FlagSet.Func], so that a flag holds a typed value.
func parsed[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// explainFlagError does not repeat the value, as pflag would: it may be a misplaced secret.
func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		for _, near := range []string{strings.TrimSuffix(name, "s"), name + "s", strings.ReplaceAll(name, "_", "-")} {
			if cmd.Flags().Lookup(near) != nil {
				return fmt.Errorf("%w; did you mean --%s?", err, near)
			}
		}
	}
	if strings.Contains(cmd.Use, "-- CMD") && errors.As(err, new(*pflag.NotExistError)) {
		return fmt.Errorf("%w; a command and its own flags go after --", err)
	}
	return err
}

func parseText(text string) (string, error) { return text, nil }

// parseName keeps an unset shell variable from turning a selector off.
func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("it cannot be empty")
	}
	return text, nil
}

func parseShell(text string) ([]string, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it cannot be empty")
	}
	return deploy.Shell(text), nil
}

func parseCount(text string) (int, error) { return parseAtLeast(text, 0) }

func parsePositive(text string) (int, error) { return parseAtLeast(text, 1) }

func parseAtLeast(text string, least int) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < least {
		return 0, fmt.Errorf("%q is not a whole number of at least %d", text, least)
	}
	return int(n), nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func parseTimeout(text string) (time.Duration, error) {
	d, err := sshpool.ParseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("it cannot be 0")
	}
	return d, err
}

// parseMoment reads a time: how long ago it was, or a date, which is local unless it has a zone.
func parseMoment(text string) (time.Time, error) {
	if ago, err := sshpool.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is neither a duration such as 2h nor a date such as 2030-01-31T09:00", text)
}

func parseGrace(text string) (time.Duration, error) {
	grace, err := sshpool.ParseDuration(text)
	if err == nil && grace == 0 {
		grace = deploy.NoGrace
	}
	return grace, err
}

// orWord lets one word stand for a value that parse would not give.
func orWord[T any](word string, value T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		if text == word {
			return value, nil
		}
		parsed, err := parse(text)
		if err != nil {
			err = fmt.Errorf("%w (or write %s)", err, word)
		}
		return parsed, err
	}
}

type pair struct{ key, value string }

func parsePair(text string) (pair, error) {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return pair{}, fmt.Errorf("%q is not KEY=VALUE", text)
	}
	return pair{key, value}, nil
}

// addTo copies the map, which a config's workers may share.
func (p pair) addTo(m *map[string]string) {
	*m = maps.Clone(*m)
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[p.key] = p.value
}
