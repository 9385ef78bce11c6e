package storagetest

import (
	"time"

	"github.com/keelson-io/keelson/storage"
)

// rebase takes the new start from the driver, which is free to go higher than it was asked to.
func (s *subject) rebase(revision int64) {
	s.Helper()
	s.must(s.log.Rebase(s.Context(), revision))
	head, err := s.log.Head(s.Context())
	s.must(err)
	if want := max(revision, s.model.head); head < want {
		s.Fatalf("Rebase to %d: got head %d, want at least %d", revision, head, want)
	}
	s.model = newModel(head)
	s.checkAll()
}

func rebased(s *subject) {
	far := time.Now().AddDate(10, 0, 0).UnixMicro()
	s.wantWritten(s.append(write(key("pods", "a"), 1, "a write that failed is no change")), false)
	s.rebase(far)
	s.restart()
	s.checkAll()
	s.rebase(1)
	s.rebase(s.model.head + 1000)

	for range 3 {
		s.churn("pods", 20, "body")
		s.churn("services", 2, "body")
	}
	s.checkAll()
	s.restart()
	s.checkAll()
	s.compact(s.everywhere(storage.Retention{Bytes: 1000}))
	s.restart()
	s.checkAll()
}

func rebasedTooLate(s *subject) {
	refused := func() {
		s.Helper()
		s.wantError("Rebase", s.log.Rebase(s.Context(), s.model.head+1000), storage.ErrConflict)
		s.wantError("Rebase", s.log.Rebase(s.Context(), 1), storage.ErrConflict)
		s.checkAll()
	}
	a := key("pods", "a")
	s.append(s.put(a, "body"))
	refused()
	s.append(s.remove(a))
	refused()
	s.restart()
	refused()
}

func rebasedWhenEmptied(s *subject) {
	a := key("pods", "a")
	for i, above := range []int64{1000, -1, 1 << 40} {
		for _, body := range []string{"first", "second"} {
			txn := s.put(a, body)
			txn.Changes[0].Recorded = time.Date(2020-i, 1, 1, 0, 0, 0, 0, time.UTC) // Each round begins earlier than the last.
			s.append(txn)
		}
		s.checkAll()
		s.append(s.remove(a))
		s.compact(s.everywhere(storage.Retention{}))
		if s.rebase(s.model.head + above); i > 0 {
			s.restart()
			s.checkAll()
		}
	}
	s.churn("pods", 20, "body")
	s.restart()
	s.checkAll()
}
