package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	// The twelve definitions of Gateway API 1.4 average 61 KB of JSON, with 107 descriptions and 26 rules, and
	// deflate to a quarter. Those made here have the same measures, and deflate no better.
	definitionsPerGroup = 10
	sectionsPerVersion  = 13
	fieldsPerSection    = 3
	descriptionBytes    = 450

	openAPIProtobuf = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
)

type object = map[string]any

// measureDefinitions records what large definitions add to a server's memory, once every kind is served and all
// that describes the kinds has been fetched.
func measureDefinitions(ctx context.Context, o *options, side string, all *results) error {
	return runSession(ctx, o, side, "json", all, func(s *session) error {
		record := func(when string) error {
			time.Sleep(s.rest)
			now, err := readMemory(s.server.PIDs)
			name := fmt.Sprintf("resident memory added by %d large definitions, %s", s.definitions, when)
			s.record(measure{footprintTable, name, "MB", 0}, now.resident-s.idle.resident)
			s.record(measure{footprintTable, "of that, anonymous, " + when, "MB", 0}, now.anonymous-s.idle.anonymous)
			return err
		}
		if err := s.defineMany(ctx); err != nil {
			return err
		}
		if err := record("once served"); err != nil {
			return err
		}
		if err := s.fetchDescriptions(ctx); err != nil {
			return err
		}
		return record("with discovery and OpenAPI")
	})
}

func (s *session) defineMany(ctx context.Context) error {
	const installers = 4
	requests := repeat(false, s.definitions, 0, func(i int) request { return define(largeDefinition(i)) })
	if _, err := s.client.doAll(ctx, requests, installers); err != nil {
		return err
	}
	for i := range s.definitions {
		list := get(fmt.Sprintf("/apis/%s/v1/routes%d", groupOf(i), i)).expecting(fmt.Sprintf(`"Route%dList"`, i), 1)
		if err := s.await(ctx, list); err != nil {
			return err
		}
	}
	return nil
}

// fetchDescriptions reads discovery, every OpenAPI v3 document, and v2 in both of its forms.
func (s *session) fetchDescriptions(ctx context.Context) error {
	last := fmt.Sprintf("routes%d", s.definitions-1)
	if err := s.fetchUntil(ctx, "/apis", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList", last); err != nil {
		return err
	}
	for i := 0; i < s.definitions; i += definitionsPerGroup {
		plural := fmt.Sprintf("routes%d", min(i+definitionsPerGroup, s.definitions)-1)
		for _, version := range []string{"v1", "v1beta1"} {
			path := "/apis/" + groupOf(i) + "/" + version
			if err := errors.Join(s.fetchUntil(ctx, path, "", plural), s.fetchUntil(ctx, "/openapi/v3"+path, "", plural)); err != nil {
				return err
			}
		}
	}
	return errors.Join(s.fetchUntil(ctx, "/openapi/v2", "", last), s.fetchUntil(ctx, "/openapi/v2", openAPIProtobuf, last))
}

// fetchUntil reads a document until it holds a text: the reference brings its documents up to date in the background.
func (s *session) fetchUntil(ctx context.Context, path, accept, text string) error {
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(time.Second) {
		var document []byte
		body, err := s.client.open(ctx, 0, get(path), accept)
		if err == nil {
			document, err = io.ReadAll(body)
			err = errors.Join(err, body.Close())
		}
		if err == nil && strings.Contains(string(document), text) {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("%s does not describe %s", path, text), err)
		}
	}
}

func groupOf(i int) string { return fmt.Sprintf("group%d.bench.example", i/definitionsPerGroup) }

// largeDefinition has two versions, and shares no description with another definition.
func largeDefinition(i int) []byte {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	vocabulary := make([]string, 220)
	for i := range vocabulary {
		word := make([]byte, 2+random.IntN(9))
		for j := range word {
			word[j] = "etaoinshrdlucmfp"[random.IntN(16)]
		}
		vocabulary[i] = string(word)
	}
	describe := func(schema object) object {
		var text strings.Builder
		for text.Len() < descriptionBytes {
			text.WriteString(vocabulary[random.IntN(1+random.IntN(len(vocabulary)))] + " ")
		}
		schema["description"] = text.String()
		return schema
	}

	version := func(name string) object {
		sections := object{}
		for section := range sectionsPerVersion {
			fields := object{}
			for field := range fieldsPerSection {
				fields[fmt.Sprint("field", field)] = describe(object{
					"type": "string", "maxLength": 253, "pattern": `^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`,
				})
			}
			rule := object{"rule": "has(self.field0) || !has(self.field1)", "message": "field1 needs field0"}
			item := object{"type": "object", "properties": fields, "x-kubernetes-validations": []object{rule}}
			sections[fmt.Sprint("section", section)] = describe(object{"type": "array", "maxItems": 16, "items": item})
		}
		schema := describe(object{"type": "object", "properties": object{"spec": describe(object{
			"type": "object", "properties": sections,
		})}})
		return object{
			"name": name, "served": true, "storage": name == "v1",
			"subresources": object{"status": object{}}, "schema": object{"openAPIV3Schema": schema},
		}
	}
	plural := fmt.Sprint("routes", i)
	definition, _ := json.Marshal(object{ // Maps, strings and numbers always encode.
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": object{"name": plural + "." + groupOf(i)},
		"spec": object{
			"group": groupOf(i), "scope": "Namespaced", "names": object{"kind": fmt.Sprint("Route", i), "plural": plural},
			"versions": []object{version("v1"), version("v1beta1")},
		},
	})
	return definition
}
