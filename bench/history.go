package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/storage"
)

func report(i, container int) request {
	return request{
		method: http.MethodPatch, path: collection(mainNamespace, "pods/"+objectName(i)+"/status"), code: http.StatusOK,
		contentType: "application/strategic-merge-patch+json", body: statusPatch(i, containerID(container)),
	}.expecting(containerID(container), 1)
}

// runHistory sets a store with a long past beside one that has the same live objects and none.
func runHistory(ctx context.Context, o *options, out, progress io.Writer) error {
	specimen, err := takeSpecimen(ctx, o)
	if err != nil {
		return err
	}
	for _, name := range o.pastStores {
		newStore := func() (*pastStore, error) { return newSQLiteStore(o) }
		if name == "postgres" {
			server, err := launch.StartPostgres(ctx)
			if err != nil {
				return err
			}
			defer server.Close()
			newStore = func() (*pastStore, error) { return newPostgresStore(ctx, o, server) }
		}
		h := &historyTrial{options: o, past: newPast(o.changes), out: out, random: rand.New(rand.NewPCG(2, 2))}
		if h.full, err = newStore(); err != nil {
			return err
		}
		if h.bare, err = newStore(); err != nil {
			return err
		}
		fmt.Fprintf(out, "\n| %s, %d changes of Pods | Figure | Beside | Ratio | Limit |\n|---|--:|--:|--:|---|\n", name, o.changes)
		began := time.Now()
		if err := h.fill(ctx, specimen); err != nil {
			return fmt.Errorf("fill %s: %w", name, err)
		}
		fmt.Fprintf(progress, "%s: filled in %v\n", name, time.Since(began).Round(time.Second))
		for _, step := range []func(context.Context) error{h.measureSize, h.measureStart, h.measureReads, h.measureWrites, h.measurePurge} {
			if err := step(ctx); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		fmt.Fprintf(progress, "%s: done in %v\n", name, time.Since(began).Round(time.Second))
	}
	return nil
}

type historyTrial struct {
	*options
	full, bare *pastStore
	past       *madePast
	random     *rand.Rand
	out        io.Writer
}

// row prints a figure, what it is set beside, and whether their ratio is within a limit.
func (h *historyTrial) row(name string, figure, beside, limit float64) {
	verdict := ""
	if limit > 0 && figure <= limit*beside {
		verdict = fmt.Sprint(limit, ", met")
	} else if limit > 0 {
		verdict = fmt.Sprint(limit, ", **missed**")
	}
	fmt.Fprintf(h.out, "| %s | %s | %s | %s | %s |\n", name, number(figure), number(beside), number(figure/beside), verdict)
}

func (h *historyTrial) fill(ctx context.Context, s *specimen) error {
	live, err := h.full.fill(ctx, func(add func(storage.Change) error) error { return h.past.write(s, add) })
	if err != nil {
		return err
	}
	_, err = h.bare.fill(ctx, func(add func(storage.Change) error) (err error) {
		for i := 0; err == nil && i < len(live); i++ {
			err = add(live[i])
		}
		return err
	})
	return err
}

func (h *historyTrial) bytesPerChange(ctx context.Context, name string) error {
	full, err := h.full.size(ctx)
	bare, bareErr := h.bare.size(ctx)
	h.row(name+", beside the object's JSON", float64(max(full-bare, 0))/float64(h.changes), float64(h.past.bytes)/float64(h.changes), 0)
	return errors.Join(err, bareErr)
}

func (h *historyTrial) measureSize(ctx context.Context) error {
	return h.bytesPerChange(ctx, "Bytes on disk for each change, as filled")
}

// sideBySide takes turns at the two stores, and returns the medians of each figure.
func (h *historyTrial) sideBySide(
	ctx context.Context, rounds int, take func(*pastStore, *session) ([]float64, error),
) (full, bare []float64, _ error) {
	stores, all := []*pastStore{h.full, h.bare}, map[*pastStore][][]float64{}
	for range rounds {
		for _, store := range stores {
			if err := store.serve(ctx, h.options, func(s *session) error {
				figures, err := take(store, s)
				all[store] = append(all[store], figures)
				return err
			}); err != nil {
				return nil, nil, err
			}
		}
		slices.Reverse(stores)
	}
	medians := func(rounds [][]float64) (out []float64) {
		for i := range rounds[0] {
			var values []float64
			for _, figures := range rounds {
				values = append(values, figures[i])
			}
			out = append(out, median(values))
		}
		return out
	}
	return medians(all[h.full]), medians(all[h.bare]), nil
}

func (h *historyTrial) measureStart(ctx context.Context) error {
	// The first start makes the standard objects.
	if _, _, err := h.sideBySide(ctx, 1, func(*pastStore, *session) ([]float64, error) { return nil, nil }); err != nil {
		return err
	}
	full, bare, err := h.sideBySide(ctx, h.rounds, func(_ *pastStore, s *session) ([]float64, error) {
		time.Sleep(h.rest)
		m, err := readMemory(s.server.PIDs)
		return []float64{milliseconds(s.server.Ready), m.resident}, err
	})
	if err == nil {
		h.row("Time to ready, ms, beside no past", full[0], bare[0], 0)
		h.row("Resident memory at rest, MB, beside no past", full[1], bare[1], 0)
	}
	return err
}

// moment is a time in the later nine tenths of the past, when all Pods that stay have been made.
func (h *historyTrial) moment() string {
	return "/at/" + h.past.timeOf(h.changes/10+h.random.IntN(h.changes*9/10)).UTC().Format(time.RFC3339Nano)
}

// latencies asks each question in turn, so that all meet the same disturbances, and returns their medians in µs.
func latencies(ctx context.Context, s *session, times int, questions ...func() request) (medians []float64, _ error) {
	took := make([][]float64, len(questions))
	for range times {
		for i, question := range questions {
			r, began := question(), time.Now()
			if err := s.client.do(ctx, 0, r); err != nil {
				return nil, err
			}
			took[i] = append(took[i], 1000*milliseconds(time.Since(began)))
		}
	}
	for _, values := range took {
		medians = append(medians, median(values))
	}
	return medians, nil
}

func (h *historyTrial) measureReads(ctx context.Context) error {
	const limit = 10
	getPod := func(prefix func() string) func() request {
		return func() request {
			i := h.random.IntN(h.past.staying)
			return get(prefix()+collection(mainNamespace, "pods/"+objectName(i))).expecting(serial(i), 1)
		}
	}
	history := func(namespace string, first, count, versions int, more string) func() request {
		return func() request {
			path := fmt.Sprintf("/keelson/v1/history?resource=pods&namespace=%s&name=%s%s", namespace, objectName(first+h.random.IntN(count)), more)
			return get(path).expecting(`"verb":`, versions)
		}
	}
	now := func() string { return "" }
	versions := (h.changes - (h.changes+briefShare-1)/briefShare) / h.past.staying
	return h.full.serve(ctx, h.options, func(s *session) error {
		time.Sleep(h.rest)
		saveProfile := s.startProfileNamed(ctx, "past-reads")
		took, err := latencies(ctx, s, max(h.lone, 1), getPod(now), getPod(h.moment),
			history(loneNamespace, h.past.staying, max(h.past.brief/2, 1), 4, ""),
			history(mainNamespace, 0, h.past.staying, 10, "&limit=10"),
			history(mainNamespace, 0, h.past.staying, versions, "&limit="+fmt.Sprint(versions)))
		if err = errors.Join(err, saveProfile()); err != nil {
			return err
		}
		h.row("Get in the past, µs, beside a live get", took[1], took[0], limit)
		h.row("History of a deleted Pod, 4 changes, µs, beside a live get", took[2], took[0], limit)
		h.row("History of a Pod, a page of 10 changes, µs, beside a live get", took[3], took[0], limit)
		h.row(fmt.Sprintf("History of a Pod, all %d changes, µs, beside a live get", versions), took[4], took[0], limit)
		return h.measureLists(ctx, s)
	})
}

// measureLists asks for another moment each time, so that no answer is remembered.
func (h *historyTrial) measureLists(ctx context.Context, s *session) error {
	for _, list := range []struct{ namespace, title string }{
		{mainNamespace, fmt.Sprintf("List of %d Pods in the past", h.past.staying)},
		{loneNamespace, fmt.Sprintf("List of at most %d among %d deleted Pods", h.past.briefPods(), h.past.brief)},
	} {
		var each [2][]float64
		for range 2*h.rounds + 1 {
			for i, prefix := range []string{h.moment(), ""} {
				began := time.Now()
				body, err := s.client.fetch(ctx, 0, prefix+collection(list.namespace, "pods"))
				took, pods := time.Since(began), bytes.Count(body, []byte(serialPrefix))
				if err != nil {
					return err
				}
				if list.namespace == mainNamespace && pods != h.past.staying || list.namespace == loneNamespace && pods > h.past.briefPods() {
					return fmt.Errorf("%s: got %d Pods under %q", list.title, pods, prefix)
				}
				each[i] = append(each[i], 1000*milliseconds(took)/float64(max(pods, 1)))
			}
		}
		h.row(list.title+", µs for each, beside a live list", median(each[0]), median(each[1]), 0)
	}
	return nil
}

// measureWrites counts the CPU time of the server and the store, with all that they do meanwhile to compress the past.
func (h *historyTrial) measureWrites(ctx context.Context) error {
	containers := 0
	full, bare, err := h.sideBySide(ctx, h.rounds, func(store *pastStore, s *session) ([]float64, error) {
		requests := make([]request, h.objects)
		for i := range requests {
			containers++
			requests[i] = report(h.random.IntN(h.past.staying), containers)
		}
		time.Sleep(h.rest / 2)
		cpu := func() time.Duration { return familyCPU(append(store.pids(), s.server.PIDs...)) }
		saveProfile := s.startProfileNamed(ctx, "past-writes")
		before := cpu()
		_, err := s.client.doAll(ctx, requests, min(h.callers, h.past.staying))
		time.Sleep(aftermath)
		used := cpu() - before
		return []float64{1000 * milliseconds(used) / float64(len(requests))}, errors.Join(err, saveProfile())
	})
	if err == nil {
		h.row("CPU for a status patch, µs, beside no past", full[0], bare[0], 1.15)
	}
	return err
}

func (h *historyTrial) measurePurge(ctx context.Context) error {
	purge := get("/keelson/v1/purge?resource=pods&namespace=" + mainNamespace + "&name=" + objectName(0))
	purge.method = http.MethodPost
	full, bare, err := h.sideBySide(ctx, 1, func(_ *pastStore, s *session) ([]float64, error) {
		began := time.Now()
		err := s.client.do(ctx, 0, purge)
		return []float64{milliseconds(time.Since(began))}, err
	})
	if err != nil {
		return err
	}
	h.row("A purge, with the rewriting of the files, ms, beside no past", full[0], bare[0], 0)
	return h.bytesPerChange(ctx, "Bytes on disk for each change, after that")
}
