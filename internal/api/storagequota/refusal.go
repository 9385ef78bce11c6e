package storagequota

import (
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/bytesize"
	"github.com/keelson-io/keelson/internal/state"
)

// title names the quota and what it covers. Tools know a refusal by its first words, which are ResourceQuota's too.
func (c *claim) title() string {
	what := "this workspace"
	if c.region.Namespace != "" {
		what = fmt.Sprintf("the namespace %q", c.region.Namespace)
	}
	if c.region.Resource != "" {
		what = c.region.Resource + " in " + what
	}
	if c.quota.home != c.region.Workspace {
		return fmt.Sprintf("exceeded quota: the root's StorageQuota %q limits %s", c.quota.name, what)
	}
	return fmt.Sprintf("exceeded quota: the StorageQuota %q limits %s", c.quota.name, what)
}

func inBytes(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprint(bytes, " bytes")
	}
	return fmt.Sprintf("%d bytes (%s)", bytes, bytesize.Format(bytes))
}

const wayOut = "delete or shrink objects, or have the quota raised"

func (c *claim) tooManyObjects(used state.Usage) error {
	return rest.Failure(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprintf(
		"%s to %d objects; used: %d, requested: %d; delete objects, or have the quota raised",
		c.title(), c.quota.objects, used.Objects, c.stored.Objects))
}

func (c *claim) tooManyBytes(used state.Usage) error {
	return rest.Failure(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprintf(
		"%s to %s; used by live objects: %s, requested: %s; %s",
		c.title(), inBytes(c.quota.bytes), inBytes(used.Bytes), inBytes(c.stored.Bytes), wayOut))
}

func (c *claim) tooFast(owed int64) error {
	const longestRetry = 60
	return apierrors.NewTooManyRequests(fmt.Sprintf(
		"%s to writing %s a second; used ahead of that rate: %s; write less often, or have the quota raised",
		c.title(), inBytes(c.quota.rate), inBytes(owed)), int(min(owed/c.quota.rate, longestRetry)))
}

func serverFull(limit bound, used, requested int64) error {
	return rest.Failure(http.StatusInsufficientStorage, "InsufficientStorage", fmt.Sprintf(
		"the server's storage limit is %s, %s; used by live objects: %s, requested: %s; delete or shrink objects, or %s",
		inBytes(limit.bytes), limit.cause, inBytes(used), inBytes(requested), limit.remedy))
}

func serverNearlyFull(limit bound, own int64) error {
	return rest.Failure(http.StatusInsufficientStorage, "InsufficientStorage", fmt.Sprintf(
		"the server is close to its storage limit of %s, and keeps the last tenth for workspaces that hold less than a tenth; "+
			"used by this one: %s; delete or shrink objects", inBytes(limit.bytes), inBytes(own)))
}

func storeCramped() error {
	return rest.Failure(http.StatusInsufficientStorage, "InsufficientStorage",
		"the server's store is almost out of room, and takes only small writes and those that free some; give it more room, or try later")
}
