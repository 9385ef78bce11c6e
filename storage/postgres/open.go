package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

const format = 2

//go:embed schema.sql
var schemaSQL string

type settings struct {
	config  *pgx.ConnConfig
	schema  string
	timeout time.Duration
}

func parseURL(text string) (settings, error) {
	u, err := remote.ParseURL(text, "postgres", "postgresql")
	if err != nil {
		return settings{}, err
	}
	schema, given := u.Take("schema")
	if !given {
		schema = "public"
	}
	if schema == "" || len(schema) > 63 || strings.Trim(schema, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return settings{}, errors.New("the URL's schema must be at most 63 lower-case letters, digits, _ and -")
	}
	if u.Options.Has("search_path") {
		return settings{}, errors.New("the URL's search_path has no effect; name the store's place with schema=NAME")
	}
	// The password goes around pgx's parser, whose errors quote their input.
	rest := url.URL{
		Scheme: "postgres", Host: strings.Join(u.Hosts, ","), Path: "/" + u.Path,
		RawQuery: strings.ReplaceAll(u.Options.Encode(), "+", "%20"),
	}
	if u.User != "" {
		rest.User = url.User(u.User)
	}
	config, err := pgx.ParseConfig(rest.String())
	if err != nil {
		if malformed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			malformed.ConnString = "the URL"
		}
		return settings{}, err
	}
	if u.Password != "" {
		config.Password = u.Password
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "keelson"
	}
	if config.ConnectTimeout == 0 && len(u.Hosts) > 1 {
		config.ConnectTimeout = u.Timeout / time.Duration(len(u.Hosts)) // A silent host leaves time for the next.
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // It prepares nothing in the session.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {} // Otherwise pgx would hoard them.
	return settings{config: config, schema: schema, timeout: u.Timeout}, nil
}

func (l *Log) setUp(call *remote.Call) error {
	err := l.ensureSchema(call)
	if err == nil {
		_, err = l.head(call)
	}
	switch state := sqlState(err); {
	case state == "42501":
		return remote.Refuse("%w; make the user the owner of the database, or of a schema that the URL names with schema=NAME", err)
	case state == "3D000":
		return remote.Refuse("%w; create it, with this user as its owner", err)
	case strings.HasPrefix(state, "28"):
		return remote.Refuse("%w; give the password in the URL, in PGPASSWORD, or in a file named by password_file=", err)
	case strings.HasPrefix(state, "42"), strings.HasPrefix(state, "22"), remote.IsCertificateError(err):
		return remote.Refusal{Cause: err}
	}
	return err
}

// ensureSchema creates everything in one transaction. Of several servers that do so at once, all but one fail
// on its first name, after waiting for that one's commit, and then find the store in place.
func (l *Log) ensureSchema(call *remote.Call) error {
	exists, tables, err := l.inspect(call)
	if err == nil && len(tables) == 0 {
		script := l.qualify(schemaSQL)
		if !exists {
			script = `CREATE SCHEMA "` + l.schema + `";` + script
		}
		call.Progress()
		failure := l.pool.use(call, func(conn *pgx.Conn) error { return conn.PgConn().Exec(call, script).Close() })
		call.Progress()
		if _, tables, err = l.inspect(call); failure != nil && len(tables) == 0 {
			return fmt.Errorf("create the tables in schema %q: %w", l.schema, failure)
		}
	}
	if err != nil {
		return err
	}
	if !slices.Contains(tables, "keelson_format") {
		return remote.Refuse("schema %q of database %q is not a Keelson store: it has the tables %q; "+
			"name an empty database, or add schema=NAME to the URL", l.schema, l.pool.config.Database, tables[:min(len(tables), 3)])
	}
	var stored int64
	if err := l.queryRow(call, `SELECT format FROM store.keelson_format`, nil, &stored); err != nil {
		return err
	}
	return remote.CheckFormat(stored, format)
}

// inspect lists the schema's tables, but for those of extensions.
func (l *Log) inspect(ctx context.Context) (exists bool, tables []string, err error) {
	err = l.queryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1), ARRAY(
			SELECT c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE n.nspname = $1 AND c.relkind IN ('r', 'p')
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
			ORDER BY 1)`, []any{l.schema}, &exists, &tables)
	return exists, tables, err
}
