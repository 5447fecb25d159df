package admit

import "outrigger/protocol"

// A Reason is why a call is held back.
type Reason uint8

// The reasons. The first two are a call's own, and each of the others is a gate's.
const (
	None Reason = iota
	SilentHost
	EarlierPiece
	Schema
	Workers
	UnreadReplies
	TableCredit
	TenantShare
	Reserve
	Memory
)

var explanations = [...]string{
	None:          "earlier calls are ahead of it",
	SilentHost:    "the host has stopped sending the bodies of its earlier calls",
	EarlierPiece:  "an earlier piece of these rows is still waiting",
	Schema:        "ClickHouse has not answered the query for the table's schema",
	Workers:       "payloads come faster than the sidecar's threads read them (--threads)",
	UnreadReplies: "the host has not read its earlier replies",
	TableCredit:   "rows come faster than ClickHouse takes them, and the table's credit is spent",
	TenantShare:   "the tenant's batches hold its whole share of memory (memory-share)",
	Reserve:       "batches hold all of the memory budget but what is kept for other tables, tenants and decode (--memory)",
	Memory:        "the sidecar's memory budget is spent (--memory)",
}

func (r Reason) String() string { return explanations[r] }

// Refusal is the error of a call whose time ran out for this reason.
func (r Reason) Refusal() *protocol.Error {
	if r == Schema {
		return protocol.Errorf(protocol.Unavailable, "%s", r)
	}
	return protocol.Errorf(protocol.Busy, "%s", r)
}

// wantsMemory reports whether other queues' calls can end the wait.
func (r Reason) wantsMemory() bool { return r == TenantShare || r == Reserve || r == Memory }
