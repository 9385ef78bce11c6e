package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/" + mainNamespace + "/leases"

var leaseType = metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}

// lease is shaped like a node's.
func lease(i int) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		TypeMeta:   leaseType,
		ObjectMeta: metav1.ObjectMeta{Name: objectName(i)},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(serial(i)), LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro()),
		},
	}
}

// readLeases creates the Leases the first time, and learns their versions, which an update must name.
func readLeases(ctx context.Context, s *session, lone bool) error {
	creates := repeat(lone, s.objects, 0, func(i int) request { return s.client.create(leasesPath, lease(i)) })
	if _, err := s.client.doAll(ctx, creates, s.callers); err != nil {
		return err
	}
	var list coordinationv1.LeaseList
	err := s.client.decode(ctx, get(leasesPath), &list)
	s.leases = list.Items
	return err
}

// renewLeases sends back what was read, managedFields included, with a new time, as a kubelet does.
func renewLeases(s *session, lone bool) []request {
	return repeat(lone, s.objects, min(s.lone, s.objects), func(i int) request {
		renewed := &s.leases[i]
		renewed.TypeMeta, renewed.Spec.RenewTime = leaseType, new(metav1.NowMicro())
		r := s.client.create(leasesPath+"/"+renewed.Name, renewed)
		r.method, r.code = http.MethodPut, http.StatusOK
		return r.expecting(serial(i), 1)
	})
}

// checkLeases reads back what renewLeases sent.
func checkLeases(ctx context.Context, s *session, _ bool) error {
	var list coordinationv1.LeaseList
	if err := s.client.decode(ctx, get(leasesPath), &list); err != nil {
		return err
	}
	if !slices.EqualFunc(s.leases, list.Items, func(sent, got coordinationv1.Lease) bool {
		return sent.Spec.RenewTime.Truncate(time.Microsecond).Equal(got.Spec.RenewTime.Time)
	}) {
		return fmt.Errorf("the %d Leases do not all have the times that they were sent", len(list.Items))
	}
	return nil
}
