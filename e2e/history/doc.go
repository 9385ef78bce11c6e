// Package history tests the past through a whole server: against a model, and by its rights, routes and commands. With
// the build tag scenario, the model also runs on PostgreSQL and etcd.
package history
