package main

import (
	"log/slog"
	"strings"
	"testing"
)

func TestABadStorageForIsExplainedWithoutItsPassword(t *testing.T) {
	const url = "postgres://ann:hunter2@localhost/db?sslmode=disable"
	for want, values := range map[string][]string{
		"takes RESOURCE=STORE":       {url},
		"such as events=sqlite":      {"events"},
		"or events=postgres":         {"../events=sqlite"},
		"is given twice":             {"events=sqlite", "events=memory"},
		"events names the main":      {"events=sqlite:data/../data/keelson.db"},
		"names the store for events": {"events=" + url, "gizmos.example.com=" + url},
		"events must be sqlite":      {"events=mysql://ann:hunter2@localhost"},
		`stored as "events"`:         {"Event=" + url},
		"must stay in the main":      {"secrets=" + url},
	} {
		_, err := (&storageFor{"storage-for", values}).parse("sqlite", "data", slog.Default())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	values := []string{" events = sqlite", "jobs.batch=memory", "cronjobs.batch=memory", "gizmos.example.com=" + url}
	good := &storageFor{"storage-for", values}
	if stores, err := good.parse("sqlite", "data", slog.Default()); err != nil || len(stores) != 4 || stores[3].value != url {
		t.Errorf("got %v, %v", stores, err)
	}
}
