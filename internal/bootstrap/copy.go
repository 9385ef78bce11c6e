package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// A transaction of a copy ends at whichever of these it reaches first. Every store takes that much.
const (
	copyObjects = 200
	copyBytes   = 512 << 10
)

// copied is an object of a source, or with none a standard object that the source had deleted.
type copied struct {
	key storage.Key
	obj *state.Object
}

// rank keeps the order in which objects were written: of two definitions that claim a name, the earlier one has it. The
// source's own quotas come last, since it may be over them.
func (c copied) rank() int64 {
	switch {
	case c.obj == nil:
		return 0
	case c.key.Resource == "storagequotas."+keelsonv1.GroupName:
		return math.MaxInt64
	}
	return c.obj.Revision
}

// fill gives a copy the objects of its source, and makes it ready. The source is read as of a fixed moment, and a key is
// written only once, so it makes no difference how often this begins, or on how many replicas.
func (w *Workspaces) fill(ctx context.Context, name string, id int64) error {
	workspace, err := kind.Get[*keelsonv1.Workspace](w.Service.Reader(0), rest.Workspaces, "", name)
	if err != nil || workspace.Status.ID != id {
		return nil //nolint:nilerr // It has gone meanwhile.
	}
	objects, err := w.read(ctx, workspace)
	for len(objects) > 0 && err == nil {
		objects, err = w.store(ctx, name, id, objects)
	}
	if ctx.Err() != nil || errors.Is(err, storage.ErrUnavailable) || apierrors.IsTooManyRequests(err) {
		return err
	}
	return w.Service.SettleWorkspace(ctx, name, id, func(status *keelsonv1.WorkspaceStatus) {
		switch {
		case status.Phase != keelsonv1.WorkspaceCopying:
		case err != nil:
			status.Phase, status.Message = keelsonv1.WorkspaceFailed, err.Error()
		default:
			status.Phase = keelsonv1.WorkspaceReady
		}
	})
}

// read returns what is to be copied, in order.
func (w *Workspaces) read(ctx context.Context, workspace *keelsonv1.Workspace) (objects []copied, err error) {
	store, source, builtIn := w.Service.Store, workspace.Status.SourceID, w.Service.Reader(0).Catalog
	_, created := store.View().Tenancy(workspace.Status.ID)
	moment, err := store.Moment(ctx, source, cmp.Or(workspace.Spec.From.At, strconv.FormatInt(created, 10)))
	if err != nil {
		return nil, err
	}
	wanted := func(resource string) bool { return isCopied(resource, workspace.Spec.From.At != "") }
	err = store.WorkspaceAt(ctx, source, moment, wanted, func(key storage.Key, obj *state.Object) (err error) {
		if key.Resource == secrets && obj != nil {
			if obj, err = withoutCredentials(ctx, builtIn.Stored(secrets), obj); obj == nil {
				return err
			}
		}
		key.Workspace = workspace.Status.ID
		objects = append(objects, copied{key, obj})
		return nil
	})
	if name, _ := store.View().Tenancy(source); name == "" {
		return nil, fmt.Errorf("the workspace %s was deleted before it had been read", workspace.Spec.From.Name)
	}
	slices.SortFunc(objects, func(a, b copied) int { return cmp.Compare(a.rank(), b.rank()) })
	return objects, err
}

func isCopied(resource string, ofThePast bool) bool {
	switch resource {
	case "certificatesigningrequests." + certificatesv1.GroupName, "podcertificaterequests." + certificatesv1.GroupName:
		return false // The copy would sign an approved one for whoever asked the source.
	case "events", kinds.Leases:
		return !ofThePast // Their past is kept for minutes, and would long have lapsed.
	}
	return true
}

const secrets = "secrets"

// withoutCredentials returns a Secret as a copy may have it, or nil. A bootstrap token would be good in both workspaces,
// and a service account's would let the copy's users into the source. The copy's controller issues a new one.
func withoutCredentials(ctx context.Context, e *catalog.Endpoint, stored *state.Object) (*state.Object, error) {
	switch corev1.SecretType(stored.Field("type")) {
	case corev1.SecretTypeBootstrapToken:
		return nil, nil
	case corev1.SecretTypeServiceAccountToken:
	default:
		return stored, nil
	}
	obj, err := e.Codec.Decode(stored)
	if err != nil {
		return nil, err
	}
	secret := obj.(*corev1.Secret)
	delete(secret.Data, corev1.ServiceAccountTokenKey)
	delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
	secret.Immutable = nil
	content, err := e.Codec.Encode(ctx, nil, secret)
	if err != nil {
		return nil, err
	}
	return stored.With(content), nil
}

// store writes the first of the objects in one transaction, and returns the others. A key that the copy has already, as
// it has that of its own authority's certificate from the start, stays as it is.
func (w *Workspaces) store(ctx context.Context, name string, id int64, objects []copied) (left []copied, err error) {
	_, _, err = w.Service.Store.For(objects[0].key.Resource).Update(ctx, state.Author{User: user.APIServerUser, Verb: "copy"},
		func(txn *state.Txn) error {
			// Once another replica has finished, the workspace is its users'.
			txn.Require(rest.WorkspaceKey(name))
			if live, phase := rest.FindWorkspace(txn.View, name); live != id || phase != keelsonv1.WorkspaceCopying {
				left = nil
				return nil
			}
			txn.Limit(w.Service.Limiter, state.Ordinary)
			n := w.batch(objects)
			for _, c := range objects[:n] {
				switch {
				case txn.View.Get(c.key) != txn.View.Inherited(c.key):
				case c.obj == nil:
					txn.Delete(c.key)
				default:
					txn.Copy(c.key, c.obj)
				}
			}
			left = objects[n:]
			return nil
		})
	return left, err
}

// batch returns how many of the objects go into the next transaction, which is at least one.
func (w *Workspaces) batch(objects []copied) (n int) {
	store, bytes := w.Service.Store, 0
	for ; n < min(len(objects), copyObjects) && store.For(objects[n].key.Resource) == store.For(objects[0].key.Resource); n++ {
		if obj := objects[n].obj; obj != nil {
			if bytes += len(obj.JSON()); bytes > copyBytes && n > 0 {
				break
			}
		}
	}
	return n
}
