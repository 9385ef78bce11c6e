package main

import (
	"context"
	"net/http"
)

// Many callers work in the main namespace. The lone caller creates in its own, so that lists keep their size.
const mainNamespace, loneNamespace, watchedNamespace = "bench", "bench-lone", "bench-watched"

type workload struct {
	name, title string
	// needs names the workload that creates this one's objects.
	needs string
	// target is how many times less CPU Keelson should take, and p99Target how many times lower its p99 should be.
	target, p99Target float64
	// setUp and then after, if set, run around the requests and are not measured.
	setUp, after func(ctx context.Context, s *session, lone bool) error
	// requests are made before the clock starts. It is nil for the watch.
	requests func(s *session, lone bool) []request
}

func workloads() []workload {
	return []workload{
		{name: "configmap-create", title: "ConfigMap create", target: 8, p99Target: 4, requests: createConfigMaps},
		{name: "configmap-get", title: "ConfigMap get", needs: "configmap-create", p99Target: 1, requests: getConfigMaps, after: measureGetFloor},
		{name: "pod-create", title: "Pod create", target: 8, p99Target: 4, requests: createPods},
		{name: "pod-patch", title: "Pod status patch", needs: "pod-create", target: 8, p99Target: 4, requests: patchPods},
		{name: "lease-update", title: "Lease update", target: 8, p99Target: 4, setUp: readLeases, requests: renewLeases, after: checkLeases},
		{name: "list", title: "list of all Pods", needs: "pod-create", target: 30, p99Target: 1, requests: listPods, after: measureListFloor},
		{name: "list-label", title: "list of Pods by label", needs: "pod-create", target: 10, p99Target: 1, requests: listPodsByLabel},
		{name: "watch", title: "watch event", target: 5, p99Target: 1},
	}
}

func collection(namespace, resource string) string {
	return "/api/v1/namespaces/" + namespace + "/" + resource
}

// repeat makes the requests of many callers, or those of the lone one.
func repeat(lone bool, many, alone int, next func(i int) request) []request {
	if lone {
		many = alone
	}
	requests := make([]request, many)
	for i := range requests {
		requests[i] = next(i)
	}
	return requests
}

func createIn(lone bool, resource string) string {
	if lone {
		return collection(loneNamespace, resource)
	}
	return collection(mainNamespace, resource)
}

func createConfigMaps(s *session, lone bool) []request {
	return repeat(lone, s.objects, s.lone, func(i int) request {
		return s.client.create(createIn(lone, "configmaps"), configMap(i)).expecting(serial(i), 1)
	})
}

// getConfigMaps reads each object twice, because one pass is over too soon to time well.
func getConfigMaps(s *session, lone bool) []request {
	return repeat(lone, 2*s.objects, s.lone, func(i int) request {
		i %= s.objects
		return get(collection(mainNamespace, "configmaps/"+objectName(i))).expecting(serial(i), 1)
	})
}

func createPods(s *session, lone bool) []request {
	return repeat(lone, s.objects, s.lone, func(i int) request {
		return s.client.create(createIn(lone, "pods"), pod(i)).expecting(serial(i), 1)
	})
}

func patchPods(s *session, lone bool) []request {
	return repeat(lone, s.objects, s.lone, func(i int) request {
		container := containerID(i)
		if lone {
			// A new container, so that a Pod's second patch changes something too.
			container = containerID(s.objects + i)
		}
		i %= s.objects
		return request{
			method: http.MethodPatch, path: collection(mainNamespace, "pods/"+objectName(i)+"/status"),
			contentType: strategicMergePatch, body: statusPatch(i, container), code: http.StatusOK,
		}.expecting(container, 1)
	})
}

func listPods(s *session, lone bool) []request {
	return repeat(lone, s.callers, max(s.lone/64, 1), func(int) request {
		return get(collection(mainNamespace, "pods")).expecting(serialPrefix, s.objects)
	})
}

func listPodsByLabel(s *session, lone bool) []request {
	return repeat(lone, max(s.objects/8, 1), max(s.lone/4, 1), func(i int) request {
		first := i % min(shards, s.objects)
		members := (s.objects - first + shards - 1) / shards
		list := get(collection(mainNamespace, "pods?labelSelector=shard%3D"+shard(first)))
		return list.expecting(shard(first), members).expecting(serialPrefix, members)
	})
}
