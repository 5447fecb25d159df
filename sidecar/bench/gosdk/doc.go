// Package gosdk tests the example host with live exports of the OpenTelemetry Go SDK. It is in the
// benchmark's module to keep the SDK out of the sidecar's go.mod.
package gosdk
