// Package e2e tests the sidecar as users run it: real processes, a real socket and a real ClickHouse.
package e2e
