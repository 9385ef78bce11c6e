package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

// listenCheck is how long the listening connection may be silent before it must prove that it is alive.
const listenCheck = 5 * time.Second

func (l *Log) listen(ctx context.Context, ready func(), announce func(remote.Position)) error {
	config := l.pool.config.Config.Copy()
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
		var head remote.Position
		if _, err := fmt.Sscan(n.Payload, &head.Revision, &head.Token); err == nil {
			announce(head)
		}
	}
	var conn *pgconn.PgConn
	if err := l.handle.Do(ctx, func(call *remote.Call) (err error) {
		conn, err = pgconn.ConnectConfig(call, config)
		return err
	}); err != nil {
		return err
	}
	defer hangUp(conn)
	var results []*pgconn.Result
	exec := func(statement string) error {
		return l.handle.Do(ctx, func(call *remote.Call) (err error) {
			results, err = conn.Exec(call, statement).ReadAll()
			return err
		})
	}

	// A pooler makes up the process id that it greets with. Behind one, LISTEN would stay with a session that
	// is then lent to others.
	if err := exec(`SELECT pg_backend_pid()`); err != nil {
		return err
	}
	if string(results[0].Rows[0][0]) != strconv.FormatUint(uint64(conn.PID()), 10) {
		return nil
	}
	for {
		if err := exec(`LISTEN ` + l.channel); err != nil {
			return err
		}
		ready()
		if err := awaitNotifications(ctx, conn); err != nil {
			return err
		}
	}
}

// awaitNotifications takes notifications until it is time to check the connection.
func awaitNotifications(ctx context.Context, conn *pgconn.PgConn) error {
	spell, cancel := context.WithTimeout(ctx, listenCheck)
	defer cancel()
	for {
		if err := conn.WaitForNotification(spell); spell.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
	}
}

// hangUp says goodbye, which awaits no answer, and closes the socket.
func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed in any case.
}
