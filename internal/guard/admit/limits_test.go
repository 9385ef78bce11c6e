package admit_test

import "testing"

func TestALimitRangeFillsInWhatAContainerLeavesOut(t *testing.T) {
	c := start(t)
	c.create(core+"limitranges",
		named("l", "spec: {limits: [{type: Container, default: {cpu: 1}, defaultRequest: {cpu: 500m}}]}")).passes()
	c.pod("p", sized("", "limits: {cpu: 2}")+", initContainers: [{name: i, image: i}]").passes(
		"spec.containers.0.resources", `{"limits":{"cpu":"1"},"requests":{"cpu":"500m"}}`,
		"spec.containers.1.resources", `{"limits":{"cpu":"2"},"requests":{"cpu":"2"}}`,
		"spec.initContainers.0.resources.limits.cpu", "1", "status.qosClass", "Burstable")
}

func TestALimitRangeBoundsContainersPodsAndClaims(t *testing.T) {
	c := start(t)
	c.pod("early", "").passes()
	c.create(core+"limitranges", named("l", `spec: {limits: [
		{type: Container, min: {cpu: 100m}, maxLimitRequestRatio: {cpu: 3}}, {type: Pod, max: {cpu: 3}},
		{type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 2Gi}}]}`)).passes()
	for words, containers := range map[string]string{
		"needs a request of at least 100m":           sized("limits: {cpu: 50m}"),
		"limit none, but needs a limit of at most 3": sized("requests: {cpu: 1}"),
		"the pod has cpu request 4 and limit 4":      sized("limits: {cpu: 2}", "limits: {cpu: 2}"),
		"in a ratio of at most 3":                    sized("requests: {cpu: 700m}, limits: {cpu: 2101m}"),
	} {
		c.pod("p", containers).forbidden(words)
	}
	c.pod("p", sized("requests: {cpu: 700m}, limits: {cpu: 2100m}")).passes()
	c.patch(pods+"/p/resize", "spec: {"+sized("requests: {cpu: 100m}")+"}").forbidden("ratio")
	c.patch(pods+"/early", "metadata: {labels: {a: b}}").passes()
	c.claim("c", "1Mi", "").forbidden("at least 1Gi")
	c.claim("c", "3Gi", "").forbidden("at most 2Gi")
	c.claim("c", "2Gi", "").passes()
}
