// Package stores puts the drivers for PostgreSQL and etcd through faults of their servers and networks, and
// runs the commands of their manuals. Its tests need the build tag "scenario".
package stores
