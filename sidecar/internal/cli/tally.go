package cli

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	outrigger "outrigger/clients/go"
)

var errHalted = errors.New("not sent, or not all of it, because of an earlier failure")

// A tally sums up receipts and failures.
type tally struct {
	rows, duplicates, skipped, expired, failures int
	queued, maybeDuplicated, undecided           bool
}

func (t *tally) add(receipt outrigger.Receipt, err error) {
	t.rows += receipt.Rows
	t.skipped += len(receipt.Rejected) + receipt.Unlisted
	t.expired += receipt.Expired
	t.queued = t.queued || receipt.Queued
	t.maybeDuplicated = t.maybeDuplicated || receipt.MaybeDuplicated
	if receipt.Duplicate {
		t.duplicates += receipt.Rows
	}
	if err != nil {
		t.failures++
	}
	if failure, ok := errors.AsType[*outrigger.Error](err); ok {
		t.rows += failure.Written
		t.undecided = t.undecided || failure.Code == outrigger.UnknownOutcome
	}
}

func (t tally) String() string {
	text := plural(t.rows, "row")
	if t.queued {
		text += " queued"
	}
	if t.duplicates > 0 {
		text += fmt.Sprintf(" (%s of them by an earlier run)", humanize.Comma(int64(t.duplicates)))
	}
	if t.undecided {
		text += " or more"
	}
	if t.maybeDuplicated {
		text += ", some perhaps stored twice"
	}
	if t.expired > 0 {
		text += fmt.Sprintf(", %s past the table's TTL", humanize.Comma(int64(t.expired)))
	}
	if t.skipped > 0 {
		text += ", " + plural(t.skipped, "bad row") + " skipped"
	}
	if t.failures > 0 {
		text += ", " + plural(t.failures, "error")
	}
	return text
}
