package keelsontest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

// User is an Option for someone who signs in with a client certificate, and may do only what RBAC grants.
// Start fills it in, so each server needs its own.
type User struct {
	Name   string
	Groups []string

	// Config is the user's client configuration. Start sets it.
	Config *rest.Config
}

func (u *User) addTo(p *plan) { p.users = append(p.users, u) }

// certify issues the users' certificates, and makes a server with the config trust them. Once that runs, signIn
// gives them their client configurations.
func certify(t testing.TB, users []*User, config *keelson.Config) (signIn func(admin *rest.Config), err error) {
	if len(users) == 0 {
		return func(*rest.Config) {}, nil
	}
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		return nil, err
	}
	issued := make([]*pki.Credentials, len(users))
	for i, u := range users {
		if u.Config != nil {
			return nil, fmt.Errorf("the User %q has a Config already; Start sets it, so give each server a new User", u.Name)
		}
		if issued[i], err = authority.Client(u.Name, u.Groups, time.Now()); err != nil {
			return nil, err
		}
	}
	config.ClientCAFile = filepath.Join(t.TempDir(), "users.crt")
	return func(admin *rest.Config) {
		for i, u := range users {
			u.Config = rest.CopyConfig(admin)
			u.Config.CertData, u.Config.KeyData = issued[i].Certificate, issued[i].Key
		}
	}, os.WriteFile(config.ClientCAFile, authority.CertificatePEM(), 0o600)
}
