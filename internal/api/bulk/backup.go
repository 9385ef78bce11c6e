package bulk

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/backup"
)

const (
	// maxBackups bounds the room that scratch files take. With two, one slow client does not shut out the others.
	maxBackups = 2
	// A backup may take any time, but its client has stallTimeout for each writeBytes.
	stallTimeout = time.Minute
	writeBytes   = 32 << 10
)

type backups struct {
	service *rest.Service
	stores  backup.Stores
	scratch string
	running atomic.Int32
}

func (b *backups) serve(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
	if err := requireAdministrator(r.Context(), b.service, c, "a backup"); err != nil {
		return err
	}
	defer b.running.Add(-1)
	if b.running.Add(1) > maxBackups {
		return apierrors.NewTooManyRequests("two backups are being taken already; wait for one to end", 10)
	}
	// A store that the server has turned down holds nothing of its resource, whose objects the backup would lack.
	for resource := range b.stores {
		if err := b.service.Store.SyncFor(r.Context(), resource); err != nil {
			return err
		}
	}
	out := patientWriter{w}
	if err := out.allow(time.Time{}); err != nil {
		return err
	}
	captured, err := backup.Capture(r.Context(), b.stores, b.scratch)
	if err != nil {
		return err
	}
	defer captured.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	return captured.Write(out)
}

// patientWriter replaces the server's time limit for a whole answer by one for each part.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) allow(until time.Time) error {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(until); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

func (w patientWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		if err = w.allow(time.Now().Add(stallTimeout)); err == nil {
			var n int
			n, err = w.ResponseWriter.Write(data[written:min(len(data), written+writeBytes)])
			written += n
		}
	}
	return written, err
}
