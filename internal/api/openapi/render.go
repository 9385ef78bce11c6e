package openapi

import (
	"maps"
	"net/http"
	"strconv"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/kind"
)

type object = map[string]any

// renderV2 returns a Swagger 2.0 document.
func renderV2(kinds []*kind.Kind, version string) (object, error) {
	all := operations(kinds)
	defined, err := definitions(schema.V2, all)
	if err != nil {
		return nil, err
	}
	shared := object{}
	return object{
		"swagger":             "2.0",
		"info":                info(version),
		"schemes":             []string{"https"},
		"consumes":            []string{"*/*"},
		"produces":            objectMedia(),
		"paths":               paths(all, operationV2, func(p parameter) object { return parameterV2(p, shared) }),
		"parameters":          shared,
		"definitions":         defined,
		"securityDefinitions": securitySchemes(),
		"security":            []object{{"BearerToken": []string{}}},
	}, nil
}

// renderCustomV2 returns a document with only what a custom kind adds to that of the built-in ones.
func renderCustomV2(k *kind.Kind, version string) (object, error) {
	all, own := operations([]*kind.Kind{k}), subjectOf(k).definition
	defined, err := complete(schema.V2, all, map[string]string{})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(defined, func(name string, _ any) bool { return name != own && name != own+"List" || schema.Has(name) })
	return object{
		"swagger":     "2.0",
		"info":        info(version),
		"paths":       paths(all, operationV2, func(p parameter) object { return parameterV2(p, object{}) }),
		"definitions": defined,
	}, nil
}

// renderV3 returns the OpenAPI 3.0 document for the kinds of one group and version.
func renderV3(kinds []*kind.Kind, version string) (object, error) {
	all := operations(kinds)
	defined, err := definitions(schema.V3, all)
	if err != nil {
		return nil, err
	}
	return object{
		"openapi":    "3.0.0",
		"info":       info(version),
		"paths":      paths(all, operationV3, parameterV3),
		"components": object{"schemas": defined, "securitySchemes": securitySchemes()},
	}, nil
}

// paths writes what the dialects have in common, and lets finish add the rest to each operation.
func paths(all []operation, finish func(operation, *operationJSON), render func(parameter) object) object {
	renderAll := func(parameters []parameter) (rendered []object) {
		for _, p := range parameters {
			rendered = append(rendered, render(p))
		}
		return rendered
	}
	byPath := object{}
	for _, op := range all {
		if byPath[op.path] == nil {
			byPath[op.path] = object{"parameters": renderAll(pathParameters(op.path))}
		}
		out := &operationJSON{
			Tags: []string{op.tag}, Description: op.description, ID: op.id, Action: op.action, Kind: op.subject.GroupVersionKind,
			Parameters: renderAll(queryParameters(op.query)),
			Responses:  object{"401": object{"description": "Unauthorized"}},
		}
		finish(op, out)
		byPath[op.path].(object)[op.method] = out
	}
	return byPath
}

type operationJSON struct {
	Tags        []string `json:"tags"`
	Description string   `json:"description"`
	ID          string   `json:"operationId"`
	Consumes    []string `json:"consumes,omitempty"`
	Parameters  []object `json:"parameters,omitempty"`
	RequestBody object   `json:"requestBody,omitempty"`
	Responses   object   `json:"responses"`
	Action      string   `json:"x-kubernetes-action"`
	Kind        any      `json:"x-kubernetes-group-version-kind"`
}

func operationV2(op operation, out *operationJSON) {
	if op.method == "patch" {
		out.Consumes = op.patchMedia()
	}
	if op.body != "" {
		body := object{"name": "body", "in": "body", "required": op.method != "delete", "schema": reference(schema.V2, op.body)}
		out.Parameters = append(out.Parameters, body)
	}
	if op.answer == "" {
		out.answer(op.codes, "schema", object{"type": "string"})
		return
	}
	out.answer(op.codes, "schema", reference(schema.V2, op.answer))
}

func operationV3(op operation, out *operationJSON) {
	content := func(definition string, media []string) object {
		byMedia, described := object{}, object{"schema": reference(schema.V3, definition)}
		for _, name := range media {
			byMedia[name] = described
		}
		return byMedia
	}
	if op.body != "" {
		media := []string{"*/*"}
		if op.method == "patch" {
			media = op.patchMedia()
		}
		out.RequestBody = object{"required": op.method != "delete", "content": content(op.body, media)}
	}
	if op.answer == "" {
		out.answer(op.codes, "content", object{"*/*": object{"schema": object{"type": "string"}}})
		return
	}
	out.answer(op.codes, "content", content(op.answer, objectMedia()))
}

func (o *operationJSON) answer(codes []int, member string, body object) {
	for _, code := range codes {
		o.Responses[strconv.Itoa(code)] = object{"description": http.StatusText(code), member: body}
	}
}

// parameterV2 adds p to shared and refers to it, except for the two that kubectl looks for only in place.
func parameterV2(p parameter, shared object) object {
	whole := object{"name": p.name, "in": p.in, "description": p.description, "required": p.in == "path", "type": p.dataType}
	if p.name == "dryRun" || p.name == "fieldValidation" {
		return whole
	}
	shared[p.name] = whole
	return object{"$ref": "#/parameters/" + p.name}
}

func parameterV3(p parameter) object {
	return object{
		"name": p.name, "in": p.in, "description": p.description, "required": p.in == "path",
		"schema": object{"type": p.dataType},
	}
}

func reference(dialect schema.Dialect, definition string) object {
	return object{"$ref": string(dialect) + definition}
}

func info(version string) object { return object{"title": "Keelson", "version": version} }

func securitySchemes() object {
	return object{"BearerToken": object{"type": "apiKey", "name": "authorization", "in": "header"}}
}

func objectMedia() []string {
	return []string{mediaJSON, "application/yaml", "application/vnd.kubernetes.protobuf"}
}

func (op operation) patchMedia() []string {
	media := []string{"application/json-patch+json", "application/merge-patch+json", "application/apply-patch+yaml"}
	if !op.subject.jsonOnly {
		media = append(media, "application/strategic-merge-patch+json")
	}
	return media
}
