package openapi

import (
	"io"
	"strings"
	"testing"
)

const farDocument = `{"swagger":"2.0","parameters":{"p":{"name":"pretty","in":"query","type":"string"}},"paths":{
	"/apis/far.example/v1/echoes":{"parameters":[{"$ref":"#/parameters/p"}],
		"get":{"responses":{"200":{"description":"","schema":{"$ref":"#/definitions/Echo"}}}}},
	"/apis/far.example/v10/others":{"get":{"responses":{"200":{"description":"","schema":{"$ref":"#/definitions/Other"}}}}},
	"/api/v1/pods":{}},
	"definitions":{"Other":{},"io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta":{"description":"forged"},"Echo":{"properties":{
		"next":{"$ref":"#/definitions/Echo"},"metadata":{"$ref":"#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"}}}}}`

func TestAnotherServerAddsOnlyItsOwnPathsAndReplacesNoDefinition(t *testing.T) {
	foreign, err := ForeignV2("/apis/far.example/v1", []byte(farDocument))
	if err != nil {
		t.Fatal(err)
	}
	added, err := renderForeignV2([]Foreign{foreign, foreign, {}}, nil, "v1")
	if err != nil {
		t.Fatal(err)
	}
	text, _ := marshal(added)
	for part, wanted := range map[string]bool{
		"v1/echoes": true, `"Echo":`: true, `"name":"pretty"`: true, "others": false, `"Other"`: false, "pods": false, "forged": false,
	} {
		if strings.Contains(string(text), part) != wanted {
			t.Errorf("wanted %s: %t, in %s", part, wanted, text)
		}
	}
	for _, fault := range [][2]string{
		{`"Echo":{`, `"Gone":{`}, {`"p":{`, `"q":{`}, {`"type":"string"`, `"schema":{"$ref":"#/parameters/p"}`}, {`"get"`, `"fetch"`},
	} {
		if _, err := ForeignV2("/apis/far.example/v1", []byte(strings.Replace(farDocument, fault[0], fault[1], 1))); err == nil {
			t.Errorf("a document with %s for %s was taken", fault[1], fault[0])
		}
	}
}

func FuzzWhatIsTakenFromAnotherServerCanBeServed(f *testing.F) {
	f.Add([]byte(farDocument))
	f.Add([]byte(`{"paths":{"/apis/far.example/v1":null}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		foreign, err := ForeignV2("/apis/far.example/v1", document)
		if err != nil {
			return
		}
		added, err := renderForeignV2([]Foreign{foreign}, nil, "v1")
		if err == nil {
			err = encodeProtobufV2(io.Discard, added)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
