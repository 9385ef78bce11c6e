package main

import (
	"bufio"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"time"

	"k8s.io/client-go/rest"
)

// floorVariable is set for a process that is to be the bare handler.
const floorVariable = "KEELSON_BENCH_FLOOR"

// floorTarget is the least share of Keelson's CPU for a get that the bare handler should take.
const floorTarget = 1 / 1.4

type floorAnswer struct {
	MediaType string
	Body      []byte
}

type floorAddress struct {
	URL         string
	Certificate []byte
}

// serveFloorIfAsked turns the process into net/http's server, with HTTP/2 and TLS, around a handler that only writes some bytes.
// It reads those from its input, writes its address, and ends with its input.
func serveFloorIfAsked() {
	if os.Getenv(floorVariable) == "" {
		return
	}
	var answer floorAnswer
	if err := json.NewDecoder(os.Stdin).Decode(&answer); err != nil {
		fmt.Fprintln(os.Stderr, "bare handler:", err)
		os.Exit(1)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", answer.MediaType)
		_, _ = w.Write(answer.Body)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	_ = json.NewEncoder(os.Stdout).Encode(floorAddress{server.URL, certificate})
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func measureGetFloor(ctx context.Context, s *session, lone bool) error {
	return measureFloor(ctx, s, lone, getConfigMaps(s, lone), "get", floorTarget)
}

func measureListFloor(ctx context.Context, s *session, lone bool) error {
	return measureFloor(ctx, s, lone, listPods(s, lone), "list of all Pods", 0)
}

// measureFloor follows Keelson's reads with as many from the bare handler, which answers with one of Keelson's answers.
func measureFloor(ctx context.Context, s *session, lone bool, requests []request, title string, target float64) error {
	if lone || s.side != keelsonSide {
		return nil
	}
	e := s.user.encoding
	body, err := s.user.open(ctx, 0, requests[0], e.mediaType)
	if err != nil {
		return err
	}
	defer body.Close()
	answer := floorAnswer{MediaType: e.mediaType}
	if answer.Body, err = io.ReadAll(body); err != nil {
		return err
	}
	for i := range requests {
		requests[i].expected = requests[0].expected
	}
	pid, address, stop, err := startFloor(ctx, answer)
	if err != nil {
		return fmt.Errorf("start the bare handler: %w", err)
	}
	defer stop()
	config := &rest.Config{Host: address.URL, BearerToken: s.user.token, TLSClientConfig: rest.TLSClientConfig{CAData: address.Certificate}}
	c, err := connect(ctx, config, e.name, s.connections)
	if err != nil {
		return err
	}
	defer c.close()
	before, beforeErr := cpuTime([]int{pid})
	_, err = c.doAll(ctx, requests, s.callers)
	time.Sleep(aftermath)
	after, afterErr := cpuTime([]int{pid})
	row := measure{floorTable, title + ", " + e.title, "µs", target}
	s.record(row, s.lastCPU)
	s.results.add(referenceSide, row, 1000*milliseconds(after-before)/float64(len(requests)))
	return errors.Join(err, beforeErr, afterErr)
}

func startFloor(ctx context.Context, answer floorAnswer) (pid int, address floorAddress, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, address, nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), floorVariable+"=1"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return 0, address, nil, err
	}
	stop = func() { _, _ = in.Close(), cmd.Wait() }
	if err := errors.Join(json.NewEncoder(in).Encode(answer), json.NewDecoder(bufio.NewReader(out)).Decode(&address)); err != nil {
		stop()
		return 0, address, nil, err
	}
	return cmd.Process.Pid, address, stop, nil
}
