package shipment

import (
	"fmt"
	"io"
	"os"

	"github.com/pool/pool/deploy"
)

// maxSecret keeps secrets small enough to live in memory only.
const maxSecret = 1 << 20

// Secrets reads a worker's secrets. No error holds a value.
func Secrets(secrets []deploy.Secret) (map[string][]byte, error) {
	values := map[string][]byte{}
	for _, secret := range secrets {
		value, err := readSecret(secret)
		if err == nil && len(value) > maxSecret {
			err = fmt.Errorf("it is larger than %d bytes", maxSecret)
		}
		if err != nil {
			return nil, fmt.Errorf("secrets: %s: %w", secret.Name, err)
		}
		values[secret.Name] = value
	}
	return values, nil
}

func readSecret(secret deploy.Secret) ([]byte, error) {
	if secret.Env != "" {
		value, ok := os.LookupEnv(secret.Env)
		if !ok {
			return nil, fmt.Errorf("the variable %s is not set", secret.Env)
		}
		return []byte(value), nil
	}
	file, err := os.Open(secret.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSecret+1))
}
