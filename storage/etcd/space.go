package etcd

import (
	"cmp"
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

const (
	// defaultQuota is etcd's, for the releases before 3.6, which do not tell theirs.
	defaultQuota = 2 << 30
	// A log takes at most a sharePart of etcd's quota, besides etcd's own history of its keys.
	sharePart = 4
)

// Space implements storage.Sized. It counts the keys of all who use the cluster.
func (l *Log) Space(ctx context.Context) (space storage.Space, err error) {
	err = l.do(ctx, func(call *remote.Call) error {
		m, _ := l.cluster.preferred()
		return m.do(call, call, func(ctx context.Context, client *clientv3.Client) error {
			status, err := clientv3.RetryMaintenanceClient(client, client.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
			if err == nil {
				quota := cmp.Or(max(status.DbSizeQuota, 0), defaultQuota)
				space = storage.Space{Used: status.DbSizeInUse, Free: max(quota-status.DbSizeInUse, 0), Share: quota / sharePart}
			}
			return err
		})
	})
	return space, err
}
