// Package faults runs replicas of the keelson program on real stores, breaks them and their stores in seeded
// order, and checks what concurrent clients saw. docs/guarantees.md describes it. Its tests need the build
// tag "scenario".
package faults
