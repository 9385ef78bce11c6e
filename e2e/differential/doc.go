// Package differential compares Keelson with the reference, kube-apiserver, field by field.
//
// For every stored kind that both serve, it walks the reference's OpenAPI schema. For each field it
// takes a valid object that has the field (a seed from testdata/seeds, or a seed with a value grafted
// on), changes that field alone, and sends the result to both servers as a dry run: as a create, as an
// update of the stored seed, or through the subresource that owns the field. Two answers agree when
// they have the same code, reason and causes, or hold the same object. Only fields that the reference's
// schema lacks are set aside. Discovery, tables and field selectors are compared too, and counted apart.
//
// With kube-apiserver and etcd on PATH, a plain run takes a sample of the fields. To take them all:
//
//	go test ./e2e/differential -v -timeout 30m -sample 1
//
// To work on one kind, keeping the reference's answers so that the next run starts only Keelson:
//
//	go test ./e2e/differential -v -sample 1 -kinds Service -cache /tmp/answers
//
// See differential_test.go for the other flags.
package differential
