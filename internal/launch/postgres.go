package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
)

// ErrNotInstalled means that a store's program is not on this machine. A test skips on it.
var ErrNotInstalled = errors.New("is not installed")

// The user that owns the databases of NewDatabase. It has no other rights.
const (
	PostgresUser     = "keelson"
	PostgresPassword = "never-in-a-log"
)

// findProgram looks on PATH, and then at the last match of a pattern.
func findProgram(name, elsewhere string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return filepath.EvalSymlinks(path)
	}
	if paths, _ := filepath.Glob(elsewhere); len(paths) > 0 {
		return paths[len(paths)-1], nil
	}
	return "", fmt.Errorf("%s %w", name, ErrNotInstalled)
}

// Postgres is a PostgreSQL server with its data in a temporary folder.
type Postgres struct {
	Service
	dir, bin  string
	databases atomic.Int64
}

// StartPostgres starts the PostgreSQL on PATH or in Debian's layout. Settings have the form NAME=VALUE.
func StartPostgres(ctx context.Context, settings ...string) (_ *Postgres, err error) {
	initdb, err := findProgram("initdb", "/usr/lib/postgresql/*/bin/initdb")
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: filepath.Dir(initdb)}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if p.dir, p.owner, err = unprivilegedFolder("postgres"); err != nil {
		return nil, err
	}
	data := filepath.Join(p.dir, "data")
	if _, err := p.run(ctx, initdb, "-D", data, "-U", "postgres", "-E", "UTF8", "--no-sync",
		"--auth-local=trust", "--auth-host=scram-sha-256"); err != nil {
		return nil, err
	}
	p.Address, p.program = "127.0.0.1:"+ports[0], filepath.Join(p.bin, "postgres")
	// With its shared memory in files of the folder, a killed server leaves none behind.
	p.args = []string{"-D", data, "-h", "127.0.0.1", "-p", ports[0], "-k", p.dir, "-c", "dynamic_shared_memory_type=mmap"}
	for _, setting := range settings {
		p.args = append(p.args, "-c", setting)
	}
	p.probe = func(ctx context.Context) error {
		if err := probePort(p.Address); err != nil {
			return err
		}
		_, err := p.SQL(ctx, "postgres", "SELECT 1")
		return err
	}
	if err := p.Restart(ctx); err != nil {
		return nil, err
	}
	_, err = p.SQL(ctx, "postgres", fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", PostgresUser, PostgresPassword))
	return p, err
}

// SQL runs statements in a database as the superuser, and returns their rows as psql prints them.
func (p *Postgres) SQL(ctx context.Context, database, statements string) (string, error) {
	_, port, _ := net.SplitHostPort(p.Address)
	psql := filepath.Join(p.bin, "psql")
	out, err := p.run(ctx, psql, "-XqAt", "-h", p.dir, "-p", port, "-U", "postgres", "-d", database, "-c", statements)
	return strings.TrimSpace(out), err
}

// NewDatabase makes an empty database and returns its URL, which has a password and a query. Options are
// those of CREATE DATABASE.
func (p *Postgres) NewDatabase(ctx context.Context, options ...string) (string, error) {
	name := fmt.Sprint("db", p.databases.Add(1))
	_, err := p.SQL(ctx, "postgres", fmt.Sprintf("CREATE DATABASE %s OWNER %s %s", name, PostgresUser, strings.Join(options, " ")))
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", PostgresUser, PostgresPassword, p.Address, name), err
}

// Via returns a database's URL with the address of a PgBouncer or a Proxy in place of the server's.
func (p *Postgres) Via(address, url string) string {
	return strings.Replace(url, "@"+p.Address+"/", "@"+address+"/", 1)
}

// Close ends the server and removes its data.
func (p *Postgres) Close() {
	p.Resume()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.process != nil {
		p.process.signal(syscall.SIGQUIT) // At once, but with its System V segment given back.
		<-p.process.done
	}
	_ = os.RemoveAll(p.dir)
}

// PgBouncer pools the connections to a Postgres in transaction mode.
type PgBouncer struct {
	Service
	dir string
}

// StartPgBouncer starts a PgBouncer in front of all of a server's databases.
func StartPgBouncer(ctx context.Context, server *Postgres) (_ *PgBouncer, err error) {
	b := &PgBouncer{}
	if b.program, err = findProgram("pgbouncer", "/usr/sbin/pgbouncer"); err != nil {
		return nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if b.dir, b.owner, err = unprivilegedFolder("pgbouncer"); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(server.Address)
	users, config := filepath.Join(b.dir, "users"), filepath.Join(b.dir, "pgbouncer.ini")
	// Taking the server connections in turn shows at once if a client relies on a session.
	settings := fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
server_round_robin = 1
server_login_retry = 1
`, host, port, ports[0], users)
	if err := errors.Join(
		os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", PostgresUser, PostgresPassword), 0o644),
		os.WriteFile(config, []byte(settings), 0o644),
	); err != nil {
		return nil, err
	}
	b.Address, b.args = "127.0.0.1:"+ports[0], []string{config}
	b.probe = func(context.Context) error { return probePort(b.Address) }
	return b, b.Restart(ctx)
}

// Close ends the pooler and removes its files.
func (b *PgBouncer) Close() {
	b.Kill()
	_ = os.RemoveAll(b.dir)
}
