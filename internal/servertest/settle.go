package servertest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Settled returns the server once it has made its APIServices, which it does in the background. With no other
// controller, every later revision is then the test's own.
func (s *Server) Settled() *Server {
	s.t.Helper()
	var served metav1.APIGroupList
	if err := json.Unmarshal(s.Must(http.StatusOK, http.MethodGet, "/apis", "").Body, &served); err != nil {
		s.t.Fatal(err)
	}
	versions := 0
	for _, group := range served.Groups {
		versions += len(group.Versions)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		list := s.Must(http.StatusOK, http.MethodGet, "/apis/apiregistration.k8s.io/v1/apiservices", "").Body
		made := bytes.Count(list, []byte(`"type":"Available"`))
		if made == versions {
			return s
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("the server has made %d of %d APIServices", made, versions)
		}
	}
}
