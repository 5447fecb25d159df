package reader

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/schema"
)

// A ValueError ends a walk at a bad value in sound wire bytes, so other items may be good.
type ValueError struct{ cause *protocol.Error }

func (e ValueError) Error() string { return e.cause.Error() }
func (e ValueError) Unwrap() error { return e.cause }

// refuseID ends the walk or, under NoteBadIDs, notes the first bad id of the item or its profile.
func (r *Reader) refuseID(field string, id []byte, width int) {
	noted := &r.badIDs[min(r.level, Item)]
	if r.NoteBadIDs && *noted != "" {
		return
	}
	cause := fmt.Sprintf("an id of %d bytes, not %d", len(id), width)
	if string(id) == schema.UnreadableID {
		cause = fmt.Sprintf("expected an id of %d bytes, as %d hex digits or in base64", width, 2*width)
	}
	if !r.NoteBadIDs {
		scratch.Abort(fault{field: field, cause: cause, inValue: true})
	}
	*noted = r.withinItem(field, cause)
}

// BadID describes the first bad id of the item, its lists or its profile, or is empty. It needs
// NoteBadIDs, and a call at every item.
func (r *Reader) BadID() string {
	r.checkLists(r.records[Item].present & r.lists)
	cause := cmp.Or(r.badIDs[Group], r.badIDs[Item])
	r.badIDs[Item] = ""
	return cause
}

// Try runs work on the item. If that aborts with the code Rejected, Try returns the cause, and the
// walk can go on.
func (r *Reader) Try(work func()) (cause string) {
	err := scratch.Try(work)
	if err == nil {
		return ""
	}
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != protocol.Rejected {
		scratch.Abort(err)
	}
	cause = r.withinItem("", refusal.Message)
	r.level = Item
	r.objects.depth = 0
	return cause
}

// withinItem puts the reader's place in the item before a cause.
func (r *Reader) withinItem(field, cause string) string {
	return strings.TrimPrefix(r.path(Element, field)+": "+cause, ": ")
}

// ItemIndex is the item's place among all of the payload's, from 0.
func (r *Reader) ItemIndex() int { return r.items - 1 }

// ItemPath is the item's place as OTLP/JSON spells it.
func (r *Reader) ItemPath() string { return r.path(Resource, "") }

// SharedBytes is the size on the wire of the item's resource and scope.
func (r *Reader) SharedBytes() int {
	return len(r.bytes(r.records[Resource].word(headSlot))) + len(r.bytes(r.records[Scope].word(headSlot)))
}
