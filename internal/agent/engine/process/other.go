//go:build !linux

package process

import (
	"errors"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// New fails on this system.
func New(Config) (engine.Runtime, error) { return nil, errors.New("the process runtime needs Linux") }

// Supervise is never called on this system.
func Supervise() int { return 1 }
