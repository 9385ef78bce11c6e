package keelson

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/state/seal"
	"github.com/keelson-io/keelson/storage"
)

// sealedResources returns the resources to encrypt.
func (c *Config) sealedResources() ([]string, error) {
	for _, resource := range c.EncryptedResources {
		if err := kinds.CheckStoredName(resource); err != nil {
			return nil, fmt.Errorf("--encrypted-resources %q: %w", resource, err)
		}
	}
	return append([]string{"secrets", pki.Resource}, c.EncryptedResources...), nil
}

// openStore loads the store and runs it, on sealed logs if the Config has a key file.
func (s *Server) openStore(ctx context.Context, config Config) (*state.Store, error) {
	if config.EncryptionKeyFile == "" {
		if len(config.EncryptedResources) > 0 {
			return nil, errors.New(`--encrypted-resources needs --encryption-key-file; make one with "keelson encryption-key FILE"`)
		}
		return s.runStore(ctx, config, config.Storage, config.apart())
	}
	resources, err := config.sealedResources()
	if err != nil {
		return nil, err
	}
	logs, apart := []storage.Log{config.Storage}, config.apart()
	others := slices.Sorted(maps.Keys(apart))
	for _, resource := range others {
		logs = append(logs, apart[resource].Log)
	}
	sealer, err := seal.Open(ctx, config.EncryptionKeyFile, resources, config.Logger, logs...)
	if err != nil {
		return nil, err
	}
	for i, resource := range others {
		other := apart[resource]
		other.Log = sealer.Log(1 + i)
		apart[resource] = other
	}
	store, err := s.runStore(ctx, config, sealer.Log(0), apart)
	if err != nil {
		return nil, err
	}
	s.life.run(func(ctx context.Context) error {
		return sealer.Run(ctx, func(ctx context.Context, i int) error {
			_, err := store.For(others[i-1]).Reach(ctx, 0)
			return err
		})
	})
	return store, nil
}

func (s *Server) runStore(ctx context.Context, config Config, log storage.Log, apart map[string]state.Apart) (*state.Store, error) {
	options, err := config.storeOptions()
	if err != nil {
		return nil, err
	}
	options.Observer, options.Apart = s.figures, apart
	store, err := state.Open(ctx, log, config.Logger, options)
	if err == nil {
		s.life.run(store.Run)
	}
	return store, err
}
