// Package build says which Keelson this is.
package build

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Kubernetes is the release whose types are served, as /version reports it.
const Kubernetes = "v1.37.2+keelson"

const module = "github.com/keelson-io/keelson"

// Info is what the Go toolchain has stamped into the program.
type Info struct {
	// Version is a tag, or else names the commit and its time. It is "(devel)" for a build outside a git checkout.
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetes"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

// Read finds Keelson's version also in a program that embeds it.
func Read() Info {
	info := Info{Version: "(devel)", Kubernetes: Kubernetes, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if stamped, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(stamped.Deps, &stamped.Main) {
			if m.Path == module && m.Version != "" {
				info.Version = m.Version
			}
		}
	}
	return info
}

func (i Info) String() string {
	return fmt.Sprintf("%s (Kubernetes API %s, %s, %s)", i.Version, i.Kubernetes, i.Go, i.Platform)
}
