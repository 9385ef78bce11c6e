// Package etcdops takes real etcd clusters through their life with the commands of docs/etcd.md, while Keelson
// runs on them under load. Its test needs the build tag "scenario".
package etcdops
