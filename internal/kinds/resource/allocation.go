package resource

import (
	"context"
	"slices"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/apimachinery/pkg/api/validate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// maxAllocationConfigs has room for those of a claim and as many again from its classes.
const maxAllocationConfigs = 2 * v1.DeviceConfigMaxSize

type result = v1.DeviceRequestAllocationResult

func claimStatus() kind.Part[*claim] {
	return kind.Part[*claim]{Name: "status", Prepare: prepareAllocation, Validate: check.With(checkClaimStatus)}
}

func results(c *claim) []result {
	if c.Status.Allocation == nil {
		return nil
	}
	return c.Status.Allocation.Devices.Results
}

// share is a device, or one of several shares in it.
type share struct{ driver, pool, device, id string }

func shareOf(d v1.AllocatedDeviceStatus) share {
	return share{d.Driver, d.Pool, d.Device, ptr.Deref(d.ShareID, "")}
}

func allocated(c *claim) map[share]bool {
	shares := map[share]bool{}
	for _, r := range results(c) {
		shares[share{r.Driver, r.Pool, r.Device, string(ptr.Deref(r.ShareID, ""))}] = true
	}
	return shares
}

func prepareAllocation(call *kind.Call, c, old *claim) error {
	metav1.ResetObjectMetaForStatus(c, old)
	// Whoever frees a device need not know what its driver has reported.
	was, is := allocated(old), allocated(c)
	c.Status.Devices = slices.DeleteFunc(c.Status.Devices, func(d v1.AllocatedDeviceStatus) bool {
		return was[shareOf(d)] && !is[shareOf(d)]
	})
	for i, r := range results(c) {
		results(c)[i].SkipNodeOperations = nil
		if old.Status.Allocation == nil && ptr.Deref(r.AdminAccess, false) {
			path := field.NewPath("status", "allocation", "devices", "results").Index(i)
			if err := allowAdminAccess(call, c, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkClaimStatus(at check.At, c, old *claim) {
	at = at.Field("status")
	if allocation := c.Status.Allocation; allocation != nil && old.Status.Allocation != nil {
		checkUnchanged(at.Field("allocation"), allocation, old.Status.Allocation)
	} else if allocation != nil {
		checkAllocation(at.Field("allocation"), allocation, namesOf(c.Spec.Devices.Requests))
		if c.DeletionTimestamp != nil {
			at.Field("allocation").Forbidden("the claim is being deleted")
		}
	}
	checkConsumers(at.Field("reservedFor"), c, old)

	shares, seen := allocated(c), map[share]bool{}
	check.Each(at.Field("devices"), c.Status.Devices, func(at check.At, d v1.AllocatedDeviceStatus) {
		if !shares[shareOf(d)] {
			at.Invalid(d.Device, "is not one of the devices that are allocated to the claim")
		}
		if seen[shareOf(d)] {
			at.Field("deviceID").Duplicate(d.Device)
		}
		seen[shareOf(d)] = true
		checkDeviceStatus(at, d)
	})
}

func checkAllocation(at check.At, a *v1.AllocationResult, names requestNames) {
	if a.NodeSelector != nil {
		at.Field("nodeSelector").NodeTerms(a.NodeSelector)
	}
	at = at.Field("devices")
	checkList(at.Field("results"), a.Devices.Results, v1.AllocationResultsMaxSize, func(at check.At, r result) {
		names.check(at.Field("request"), r.Request)
		checkDeviceID(at, r.Driver, r.Pool, r.Device)
		checkShareID(at, r.ShareID)
		checkBindingConditions(at, r.BindingConditions, r.BindingFailureConditions)
	})
	checkList(at.Field("config"), a.Devices.Config, maxAllocationConfigs, func(at check.At, c v1.DeviceAllocationConfiguration) {
		check.NeedsEnum(at.Field("source"), c.Source, v1.AllocationConfigSourceClaim, v1.AllocationConfigSourceClass)
		names.checkAll(at, c.Requests)
		checkConfig(at, c.DeviceConfiguration)
	})
}

func checkShareID[T ~string](at check.At, id *T) {
	at.Add(validate.UUID(context.Background(), operation.Operation{}, at.Field("shareID").Path(), id, nil)...)
}

func checkConsumers(at check.At, c, old *claim) {
	consumers := c.Status.ReservedFor
	seen := check.Unique[types.UID]{}
	checkList(at, consumers, v1.ResourceClaimReservedForMaxSize, func(at check.At, r v1.ResourceClaimConsumerReference) {
		at.Field("resource").Present(r.Resource != "")
		at.Field("name").Present(r.Name != "")
		at.Field("uid").Present(r.UID != "")
		seen.Check(at.Field("uid"), r.UID)
	})
	isNew := func(r v1.ResourceClaimConsumerReference) bool { return !slices.Contains(old.Status.ReservedFor, r) }
	if len(consumers) > 0 && c.Status.Allocation == nil {
		at.Forbidden("only a claim that is allocated can be reserved")
	} else if c.DeletionTimestamp != nil && slices.ContainsFunc(consumers, isNew) {
		at.Forbidden("the claim is being deleted, and takes no new consumers")
	}
}

func checkDeviceStatus(at check.At, d v1.AllocatedDeviceStatus) {
	checkDeviceID(at, d.Driver, d.Pool, d.Device)
	checkShareID(at, d.ShareID)
	at.Field("conditions").MaxItems(len(d.Conditions), v1.AllocatedDeviceStatusMaxConditions)
	at.Field("conditions").Conditions(d.Conditions)
	if d.Data != nil && len(d.Data.Raw) > 0 {
		checkObject(at.Field("data"), d.Data.Raw, v1.AllocatedDeviceStatusDataMaxLength)
	}
	if at, network := at.Field("networkData"), d.NetworkData; network != nil {
		at.Field("interfaceName").MaxBytes(len(network.InterfaceName), v1.NetworkDeviceDataInterfaceNameMaxLength)
		at.Field("hardwareAddress").MaxBytes(len(network.HardwareAddress), v1.NetworkDeviceDataHardwareAddressMaxLength)
		checkSet(at.Field("ips"), network.IPs, v1.NetworkDeviceDataMaxIPs, func(at check.At, address string) {
			at.Add(validation.IsValidInterfaceAddress(at.Path(), address)...)
		})
	}
}
