package autoscaling

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

// randomAutoscaler returns one as users and the controller write them: each target has the value that
// its type names, each reading has a value, and a target for CPU comes last.
func randomAutoscaler(seed int64) *autoscaler {
	amount := func(c randfill.Continue) *resource.Quantity {
		return resource.NewMilliQuantity(1+c.Int63n(1e6), resource.DecimalSI)
	}
	average := func(c randfill.Continue) v2.MetricTarget {
		return v2.MetricTarget{Type: v2.AverageValueMetricType, AverageValue: amount(c)}
	}
	usage := func(c randfill.Continue) v2.MetricTarget {
		return []v2.MetricTarget{average(c), cpuTarget(c.Int31()).Resource.Target}[c.Intn(2)]
	}
	filler := randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) { *q = *amount(c) },
		func(m *metav1.ObjectMeta, c randfill.Continue) { c.Fill(&m.Name); c.Fill(&m.Annotations) },
		func(t *metav1.Time, c randfill.Continue) { *t = metav1.Unix(c.Int63n(1<<32), 0) },
		func(t *v2.MetricTarget, c randfill.Continue) {
			*t = []v2.MetricTarget{average(c), {Type: v2.ValueMetricType, Value: amount(c)}}[c.Intn(2)]
		},
		func(s *v2.PodsMetricSource, c randfill.Continue) { c.FillNoCustom(s); s.Target = average(c) },
		func(s *v2.ResourceMetricSource, c randfill.Continue) { c.FillNoCustom(s); s.Target = usage(c) },
		func(s *v2.ContainerResourceMetricSource, c randfill.Continue) { c.FillNoCustom(s); s.Target = usage(c) },
		func(p *[]v2.HPAScalingPolicy, c randfill.Continue) {
			*p = make([]v2.HPAScalingPolicy, 1)
			c.Fill(&(*p)[0])
		},
		func(v *v2.MetricValueStatus, c randfill.Continue) { v.AverageValue = amount(c) },
		func(s *v2.ObjectMetricStatus, c randfill.Continue) { c.FillNoCustom(s); s.Current.Value = amount(c) },
		func(s *v2.ResourceMetricStatus, c randfill.Continue) {
			c.FillNoCustom(s)
			c.Fill(&s.Current.AverageUtilization)
		},
	)
	a := &autoscaler{}
	filler.Fill(a)
	a.APIVersion = v2.SchemeGroupVersion.String()
	if seed%2 == 0 {
		a.Spec.Metrics = append(a.Spec.Metrics, cpuTarget(int32(seed)))
	}
	setDefaults(a)
	return a
}

func TestAnAutoscalerComesBackFromVersion1Unchanged(t *testing.T) {
	for seed := range int64(500) {
		a, want := randomAutoscaler(seed), randomAutoscaler(seed)
		shown := toV1(a)
		shownBefore := shown.DeepCopy()
		if got := toStored(shown); !equality.Semantic.DeepEqual(got, want) {
			t.Fatalf("seed %d: the round trip changed the object:\n%s", seed, cmp.Diff(want, got))
		}
		if !equality.Semantic.DeepEqual(a, want) || !equality.Semantic.DeepEqual(shown, shownBefore) {
			t.Fatalf("seed %d: a conversion changed its argument", seed)
		}
	}
}

func TestVersion1HasFieldsForCPUAndAnnotationsForTheRest(t *testing.T) {
	const cpu = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}"
	stored := ruletest.Of(Kinds(), "horizontalpodautoscalers", minimal).Stored(t, metrics(cpu+", "+queue),
		"{currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 7}}}]}")
	ruletest.Of(Kinds()[1:], "horizontalpodautoscalers", "").Has(t, toV1(stored.(*autoscaler)), `{
		spec: {targetCPUUtilizationPercentage: 60}, status: {currentCPUUtilizationPercentage: 7}, metadata: {annotations: {
		autoscaling.alpha.kubernetes.io/metrics:
			'[{"type":"External","external":{"metricName":"queue","targetAverageValue":"9"}}]',
		autoscaling.alpha.kubernetes.io/current-metrics:
			'[{"type":"Resource","resource":{"name":"cpu","currentAverageUtilization":7,"currentAverageValue":"0"}}]'}}}`)
}
