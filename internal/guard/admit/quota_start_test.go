package admit_test

import (
	"fmt"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

func TestANewOrLoweredLimitHoldsForTheNextRequest(t *testing.T) {
	const home = "/api/v1/namespaces/default"
	s := servertest.Start(t, keelson.Config{})
	create := func(code int) { s.Must(code, "POST", home+"/secrets", `{"metadata":{"generateName":"s"}}`) }
	create(201)
	for i := range 10 {
		s.Must(201, "POST", home+"/resourcequotas", fmt.Sprintf(`{"metadata":{"name":"q"},"spec":{"hard":{"secrets":"%d"}}}`, 2*i+2))
		create(201)
		create(403)
		s.Must(200, "PATCH", home+"/resourcequotas/q", `{"spec":{"hard":{"secrets":"99"}}}`, "Content-Type: application/merge-patch+json")
		create(201)
		s.Must(200, "PATCH", home+"/resourcequotas/q", `{"spec":{"hard":{"secrets":"1"}}}`, "Content-Type: application/merge-patch+json")
		create(403)
		s.Must(200, "DELETE", home+"/resourcequotas/q", "")
	}
}
