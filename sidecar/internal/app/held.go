package app

import (
	"strings"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/write"
	"outrigger/sidecar/internal/write/ledger"
)

// heldBatches are frozen batches of an earlier run whose password a fault in the settings hides.
// Sent without it they would be given up, so they wait for the fault to be mended.
type heldBatches struct {
	writer  *write.Writer
	batches []*ledger.Batch
}

// hold keeps the batches that cannot log in with these settings, and returns the others.
func (h *heldBatches) hold(batches []*ledger.Batch, settings config.Config) (ready []*ledger.Batch) {
	for _, batch := range batches {
		if lacksLogin(batch.Manifest.Destination, settings) {
			h.batches = append(h.batches, batch)
		} else {
			ready = append(ready, batch)
		}
	}
	return ready
}

// release sends the batches that new settings have a login for.
func (h *heldBatches) release(settings config.Config) {
	waiting := h.batches
	h.batches = nil
	for _, batch := range h.hold(waiting, settings) {
		h.writer.Recover(batch, settings.Tenants, func() {})
	}
}

// lacksLogin takes a user without a file of secrets or a certificate to have a secret in the URL.
func lacksLogin(to ledger.Destination, settings config.Config) bool {
	_, served := settings.Tenants[to.Tenant]
	namesUser := strings.Contains(to.URL, "@")
	return settings.Fault != nil && !served && namesUser && to.PasswordFile == "" && to.TokenFile == "" && to.CertFile == ""
}
