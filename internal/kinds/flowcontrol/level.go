package flowcontrol

import (
	"cmp"
	"time"

	v1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
	"k8s.io/apiserver/pkg/util/shufflesharding"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type level = v1.PriorityLevelConfiguration

const maxQueues = 10_000_000

func priorityLevels() *kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "PriorityLevelConfiguration", Plural: "prioritylevelconfigurations",
	}
	return kind.Stored(names, kind.Rules[*level]{
		Default:       defaultLevel,
		Validate:      check.With(checkLevel),
		NewGeneration: func(l, old *level) bool { return !equality.Semantic.DeepEqual(l.Spec, old.Spec) },
		Parts: []kind.Part[*level]{check.StatusOnly(func(at check.At, l, _ *level) {
			checkConditions(at, l.Status.Conditions, func(c v1.PriorityLevelConfigurationCondition) string {
				return string(c.Type)
			})
		})},
		Columns: []kind.Column[*level]{
			kind.NameColumn[*level](),
			{
				Name: "Type", Description: "Whether the level's requests are limited.",
				Cell: func(l *level, _ time.Time) any { return string(l.Spec.Type) },
			},
			{Name: "NominalConcurrencyShares", Description: "The level's share of the server.", Cell: sharesCell},
			queueColumn("Queues", "How many queues there are.", func(q *v1.QueuingConfiguration) int32 { return q.Queues }),
			queueColumn("HandSize", "How many queues one flow may use.",
				func(q *v1.QueuingConfiguration) int32 { return q.HandSize }),
			queueColumn("QueueLengthLimit", "How many requests may wait in a queue.",
				func(q *v1.QueuingConfiguration) int32 { return q.QueueLengthLimit }),
			kind.AgeColumn[*level](),
		},
	})
}

func defaultLevel(l *level) {
	if exempt := l.Spec.Exempt; exempt != nil {
		exempt.NominalConcurrencyShares = cmp.Or(exempt.NominalConcurrencyShares, new(int32))
		exempt.LendablePercent = cmp.Or(exempt.LendablePercent, new(int32))
	}
	if limited := l.Spec.Limited; limited != nil {
		limited.NominalConcurrencyShares = cmp.Or(limited.NominalConcurrencyShares, new(int32(30)))
		limited.LendablePercent = cmp.Or(limited.LendablePercent, new(int32))
		if q := limited.LimitResponse.Queuing; q != nil {
			q.Queues = cmp.Or(q.Queues, 64)
			q.HandSize = cmp.Or(q.HandSize, 8)
			q.QueueLengthLimit = cmp.Or(q.QueueLengthLimit, 50)
		}
	}
}

func checkLevel(at check.At, l, _ *level) {
	at, spec := at.Field("spec"), l.Spec
	checkStandardLevels(at, l)
	check.Enum(at.Field("type"), spec.Type, v1.PriorityLevelEnablementExempt, v1.PriorityLevelEnablementLimited)
	switch spec.Type {
	case v1.PriorityLevelEnablementExempt:
		checkMember(at.Field("limited"), false, spec.Limited != nil)
		if spec.Exempt != nil {
			checkShares(at.Field("exempt"), spec.Exempt.NominalConcurrencyShares, spec.Exempt.LendablePercent)
		}
	case v1.PriorityLevelEnablementLimited:
		checkMember(at.Field("exempt"), false, spec.Exempt != nil)
		if at, limited := at.Field("limited"), spec.Limited; at.Present(limited != nil) {
			checkShares(at, limited.NominalConcurrencyShares, limited.LendablePercent)
			check.NotNegative(at.Field("borrowingLimitPercent"), ptr.Deref(limited.BorrowingLimitPercent, 0))
			checkResponse(at.Field("limitResponse"), limited.LimitResponse)
		}
	}
}

// checkStandardLevels holds the levels "exempt" and "catch-all" to their meaning.
func checkStandardLevels(at check.At, l *level) {
	namedExempt := l.Name == v1.PriorityLevelConfigurationNameExempt
	if namedExempt != (l.Spec.Type == v1.PriorityLevelEnablementExempt) {
		at.Field("type").Invalid(l.Spec.Type, `the level named "exempt" has the type Exempt, and no other does`)
	}
	for _, fixed := range bootstrap.MandatoryPriorityLevelConfigurations {
		want := fixed.Spec
		if namedExempt {
			want.Exempt = l.Spec.Exempt // its shares are the administrator's to set
		}
		if fixed.Name == l.Name && !equality.Semantic.DeepEqual(want, l.Spec) {
			at.Invalid(l.Spec, "a level of this name must have its standard spec")
		}
	}
}

func checkShares(at check.At, shares, lendable *int32) {
	check.NotNegative(at.Field("nominalConcurrencyShares"), ptr.Deref(shares, 0))
	check.Between(at.Field("lendablePercent"), ptr.Deref(lendable, 0), 0, 100)
}

func checkResponse(at check.At, response v1.LimitResponse) {
	check.Enum(at.Field("type"), response.Type, v1.LimitResponseTypeQueue, v1.LimitResponseTypeReject)
	queues := response.Type == v1.LimitResponseTypeQueue
	if !queues && response.Type != v1.LimitResponseTypeReject {
		return
	}
	at, q := at.Field("queuing"), response.Queuing
	if !checkMember(at, queues, q != nil) {
		return
	}
	check.AtLeast(at.Field("queueLengthLimit"), q.QueueLengthLimit, 1)
	check.Between(at.Field("queues"), q.Queues, 1, maxQueues)
	switch {
	case q.HandSize < 1 || q.HandSize > q.Queues:
		at.Field("handSize").Invalid(q.HandSize, "must be between 1 and the number of queues")
	case shufflesharding.RequiredEntropyBits(int(q.Queues), int(q.HandSize)) > shufflesharding.MaxHashBits:
		at.Field("handSize").Invalid(q.HandSize, "gives more hands than a hash can choose from; lower it or the number of queues")
	}
}

func sharesCell(l *level, _ time.Time) any {
	if l.Spec.Limited == nil {
		return none
	}
	return int64(ptr.Deref(l.Spec.Limited.NominalConcurrencyShares, 0))
}

func queueColumn(name, description string, value func(*v1.QueuingConfiguration) int32) kind.Column[*level] {
	return kind.Column[*level]{Name: name, Description: description, Cell: func(l *level, _ time.Time) any {
		if l.Spec.Limited == nil || l.Spec.Limited.LimitResponse.Queuing == nil {
			return none
		}
		return int64(value(l.Spec.Limited.LimitResponse.Queuing))
	}}
}
