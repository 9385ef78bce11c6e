// Package quota says what an object uses of a ResourceQuota. Admission charges by it and the usage
// controller recounts by it, so the two agree. It only computes.
package quota

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podresource "k8s.io/component-helpers/resource"
)

const (
	countPrefix  = "count/"
	limitsPrefix = "limits."
	// perStorageClass stands between the name of a storage class and what is limited in it.
	perStorageClass = ".storageclass.storage.k8s.io/"
)

// Source returns the resource whose objects use what a quota calls name. It is false for a name that nothing uses.
func Source(name corev1.ResourceName) (schema.GroupResource, bool) {
	text := string(name)
	if counted, ok := strings.CutPrefix(text, countPrefix); ok {
		source := schema.ParseGroupResource(counted)
		return source, !exempt(source)
	}
	switch {
	case countedByName(name):
		return schema.GroupResource{Resource: text}, true
	case name == corev1.ResourceServicesNodePorts, name == corev1.ResourceServicesLoadBalancers:
		return schema.GroupResource{Resource: "services"}, true
	case name == corev1.ResourceRequestsStorage, strings.Contains(text, perStorageClass):
		return schema.GroupResource{Resource: "persistentvolumeclaims"}, true
	case strings.HasSuffix(text, corev1.ResourceClaimsPerClass):
		return schema.GroupResource{Group: resourcev1.GroupName, Resource: "resourceclaims"}, true
	}
	pods := schema.GroupResource{Resource: "pods"}
	if requested, ok := strings.CutPrefix(text, corev1.DefaultResourceRequestsPrefix); ok {
		return pods, basic(requested) || hugePages(requested) || extended(requested)
	}
	if limited, ok := strings.CutPrefix(text, limitsPrefix); ok {
		return pods, basic(limited)
	}
	return pods, basic(text) || hugePages(text)
}

// Detailed reports whether Usage and InScope need the whole objects of a resource. For any other, metadata will do.
func Detailed(source schema.GroupResource) bool {
	if source.Group == "" {
		return source.Resource == "pods" || source.Resource == "services" || source.Resource == "persistentvolumeclaims"
	}
	return source.Group == resourcev1.GroupName && source.Resource == "resourceclaims"
}

// Usage returns what one object of a resource uses, under every name that a quota could limit.
func Usage(source schema.GroupResource, obj runtime.Object, now time.Time) corev1.ResourceList {
	usage := corev1.ResourceList{}
	if exempt(source) {
		return usage
	}
	usage[corev1.ResourceName(countPrefix+source.String())] = count(1)
	if pod, ok := obj.(*corev1.Pod); ok && finished(pod, now) {
		return usage
	}
	if name := corev1.ResourceName(source.String()); countedByName(name) {
		usage[name] = count(1)
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		addPod(usage, obj)
	case *corev1.Service:
		addService(usage, obj)
	case *corev1.PersistentVolumeClaim:
		addVolumeClaim(usage, obj)
	case *resourcev1.ResourceClaim:
		addDeviceClaim(usage, obj)
	}
	return usage
}

// exempt holds for events: a full quota must not hide the event that says so.
func exempt(source schema.GroupResource) bool {
	return source.Resource == "events" && (source.Group == "" || source.Group == "events.k8s.io")
}

// countedByName holds for the resources that a quota may also count without the prefix.
func countedByName(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods, corev1.ResourceServices, corev1.ResourcePersistentVolumeClaims, corev1.ResourceConfigMaps,
		corev1.ResourceSecrets, corev1.ResourceReplicationControllers, corev1.ResourceQuotas:
		return true
	}
	return false
}

func basic(name string) bool { return name == "cpu" || name == "memory" || name == "ephemeral-storage" }

func hugePages(name string) bool { return strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) }

func extended(name string) bool {
	return strings.HasPrefix(name, resourcev1.ResourceDeviceClassPrefix) ||
		strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix)
}

// finished holds for a pod that has ended, and for one that is stuck a whole grace period after it
// should have gone, as on a lost node: its replacement must be able to start.
func finished(pod *corev1.Pod, now time.Time) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return true
	}
	deleted, grace := pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds
	return deleted != nil && grace != nil && now.Sub(deleted.Time).Seconds() > float64(*grace)
}

func addPod(usage corev1.ResourceList, pod *corev1.Pod) {
	// While a pod is resized it counts with the larger of what it asks for and what it has.
	options := podresource.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	for name, amount := range podresource.PodRequests(pod, options) {
		native := basic(string(name)) || hugePages(string(name))
		if native {
			usage[name] = amount
		}
		if native || extended(string(name)) {
			usage[corev1.DefaultResourceRequestsPrefix+name] = amount
		}
	}
	for name, amount := range podresource.PodLimits(pod, options) {
		if basic(string(name)) {
			usage[limitsPrefix+name] = amount
		}
	}
}

func addService(usage corev1.ResourceList, service *corev1.Service) {
	balanced := service.Spec.Type == corev1.ServiceTypeLoadBalancer
	if balanced {
		usage[corev1.ResourceServicesLoadBalancers] = count(1)
	} else if service.Spec.Type != corev1.ServiceTypeNodePort {
		return
	}
	allocates := service.Spec.AllocateLoadBalancerNodePorts
	var nodePorts int64
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 || !balanced || allocates == nil || *allocates {
			nodePorts++
		}
	}
	usage[corev1.ResourceServicesNodePorts] = count(nodePorts)
}

func addVolumeClaim(usage corev1.ResourceList, claim *corev1.PersistentVolumeClaim) {
	size := claim.Spec.Resources.Requests.Storage().DeepCopy()
	if allocated := claim.Status.AllocatedResources.Storage(); allocated.Cmp(size) > 0 {
		size = allocated.DeepCopy()
	}
	size.RoundUp(0)
	usage[corev1.ResourceRequestsStorage] = size
	if class, _ := StorageClass(claim); class != "" {
		prefix := corev1.ResourceName(class + perStorageClass)
		usage[prefix+corev1.ResourceRequestsStorage] = size
		usage[prefix+corev1.ResourcePersistentVolumeClaims] = count(1)
	}
}

// StorageClass returns the class of a claim, and whether it states one; it may state that it wants none.
func StorageClass(claim *corev1.PersistentVolumeClaim) (class string, stated bool) {
	if class, stated = claim.Annotations[corev1.BetaStorageClassAnnotation]; stated || claim.Spec.StorageClassName == nil {
		return class, stated
	}
	return *claim.Spec.StorageClassName, true
}

// addDeviceClaim counts, for each class, the most devices that a claim could be given.
func addDeviceClaim(usage corev1.ResourceList, claim *resourcev1.ResourceClaim) {
	for _, request := range claim.Spec.Devices.Requests {
		most := map[string]int64{}
		consider := func(class string, mode resourcev1.DeviceAllocationMode, devices int64) {
			if mode == resourcev1.DeviceAllocationModeAll {
				devices = resourcev1.AllocationResultsMaxSize
			}
			most[class] = max(most[class], devices)
		}
		if exactly := request.Exactly; exactly != nil {
			consider(exactly.DeviceClassName, exactly.AllocationMode, exactly.Count)
		}
		for _, choice := range request.FirstAvailable {
			consider(choice.DeviceClassName, choice.AllocationMode, choice.Count)
		}
		for class, devices := range most {
			Add(usage, corev1.ResourceName(class+corev1.ResourceClaimsPerClass), count(devices))
		}
	}
}

// Add raises one amount in a list. It leaves alone any memory that the old amount shared.
func Add(list corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	sum := list[name].DeepCopy()
	sum.Add(amount)
	list[name] = sum
}

func count(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
