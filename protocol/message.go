package protocol

// A Type says what a frame is.
type Type string

// The frames that a host sends. Hello and Chunk travel both ways.
const (
	TypeHello      Type = "hello"
	TypeDecode     Type = "decode"
	TypeRows       Type = "rows"
	TypeInsert     Type = "insert"
	TypeInsertRows Type = "insertRows"
	TypeFlush      Type = "flush"
	TypeStats      Type = "stats"
	TypePing       Type = "ping"
	TypeRefused    Type = "refused"
	TypeChunk      Type = "chunk"
	TypeCancel     Type = "cancel"
)

// The frames that the sidecar sends. Result and Error end a call.
const (
	TypeReady    Type = "ready"
	TypeAccepted Type = "accepted"
	TypeResult   Type = "result"
	TypeError    Type = "error"
)

// The features that a Hello lists beside the calls, each for a key that an older sidecar would refuse.
const (
	FeatureLast      = "last"
	FeatureMadeUpKey = "madeUpKey"
	// FeatureAck stands for Header.Ack, and for SkipBadRows on an insert.
	FeatureAck        = "ack"
	FeatureOnKeyReuse = "onKeyReuse"
)

// A KeyReuse says what becomes of a call whose key an earlier call has used for other bytes.
type KeyReuse string

// The two choices. An absent KeyReuse is ReuseIsError.
const (
	// ReuseIsError fails the call with KeyReused.
	ReuseIsError KeyReuse = "error"
	// ReuseIsDuplicate gives it the earlier call's receipt, if all of that call is stored.
	ReuseIsDuplicate KeyReuse = "duplicate"
)

// An Ack says when an insert is answered.
type Ack string

// The two answers. An absent Ack is Stored.
const (
	// Stored is when ClickHouse holds the rows.
	Stored Ack = "stored"
	// Queued is when the call is checked and in the state directory. The sidecar sees to the rest.
	Queued Ack = "queued"
)

// An Action is what a refused call does with the queued calls that ClickHouse has refused for good.
type Action string

// The actions. Each answers with the calls that it applied to.
const (
	List    Action = "list"
	Resend  Action = "resend"
	Discard Action = "discard"
)

// MaxRefusedListed bounds the calls that one action applies to, oldest first.
const MaxRefusedListed = 200

// A RefusedCall is a queued call that is kept because it, or some of its rows, cannot be stored.
type RefusedCall struct {
	ID     string `msgpack:"id"`
	Tenant string `msgpack:"tenant,omitempty"`
	// Either Signal or Table is set.
	Signal Signal `msgpack:"signal,omitempty"`
	Table  string `msgpack:"table,omitempty"`
	Key    string `msgpack:"key"`
	Piece  int    `msgpack:"piece,omitempty"`
	Bytes  int    `msgpack:"bytes"`
	// ReceivedAt is in Unix milliseconds.
	ReceivedAt int64 `msgpack:"receivedAt"`
	Error      Error `msgpack:"error"`
}

// A Signal is a kind of OTLP telemetry.
type Signal string

// The signals.
const (
	Traces   Signal = "traces"
	Logs     Signal = "logs"
	Metrics  Signal = "metrics"
	Profiles Signal = "profiles"
)

// Signals lists every signal.
var Signals = []Signal{Traces, Logs, Metrics, Profiles}

// A Header is the MessagePack map at the start of a frame. Absent keys have their zero value.
type Header struct {
	Type Type   `msgpack:"type"`
	ID   uint32 `msgpack:"id,omitempty"`
	// Size is the length of the whole body of a call or result, over all its chunks.
	Size int `msgpack:"size,omitempty"`
	// TimeoutMs is how much longer the caller will wait.
	TimeoutMs int64 `msgpack:"timeoutMs,omitempty"`

	Signal          Signal `msgpack:"signal,omitempty"`
	ContentType     string `msgpack:"contentType,omitempty"`
	ContentEncoding string `msgpack:"contentEncoding,omitempty"`

	Tenant string `msgpack:"tenant,omitempty"`
	Key    string `msgpack:"key,omitempty"`
	// MadeUpKey means that the client chose Key, and not its caller.
	MadeUpKey  bool     `msgpack:"madeUpKey,omitempty"`
	Ack        Ack      `msgpack:"ack,omitempty"`
	OnKeyReuse KeyReuse `msgpack:"onKeyReuse,omitempty"`
	// Piece numbers the pieces of long rows, which share a key.
	Piece int `msgpack:"piece,omitempty"`
	// Last marks the last piece of insertRows. Without it, a further piece may follow.
	Last bool `msgpack:"last,omitempty"`
	// ResentAfterMs is set when the client repeats a call by itself: the time since it first
	// sent it, at least 1.
	ResentAfterMs int64 `msgpack:"resentAfterMs,omitempty"`
	// Constants are a mapping's per-call values, as text.
	Constants map[string]string `msgpack:"constants,omitempty"`

	Table       string            `msgpack:"table,omitempty"`
	Columns     []string          `msgpack:"columns,omitempty"`
	Settings    map[string]string `msgpack:"settings,omitempty"`
	DedupToken  string            `msgpack:"dedupToken,omitempty"`
	SkipBadRows bool              `msgpack:"skipBadRows,omitempty"`

	// Action applies to the refused calls with these IDs or, with none, to the oldest.
	Action  Action        `msgpack:"action,omitempty"`
	IDs     []string      `msgpack:"ids,omitempty"`
	Refused []RefusedCall `msgpack:"refused,omitempty"`

	// Whole means that Receipt is for all the pieces of an earlier call, so that no further piece is sent.
	Whole bool `msgpack:"whole,omitempty"`

	Hello   *Hello   `msgpack:"hello,omitempty"`
	Receipt *Receipt `msgpack:"receipt,omitempty"`
	Stats   *Stats   `msgpack:"stats,omitempty"`
	Error   *Error   `msgpack:"error,omitempty"`
}

// Hello is the first exchange on a connection. The host sets Version alone.
type Hello struct {
	// Version is the newest that the host speaks, and in the reply the one that both will use.
	Version int `msgpack:"version"`
	// Release is the sidecar's own version.
	Release string `msgpack:"release,omitempty"`
	// Features are the calls and optional keys that the sidecar knows.
	Features []string `msgpack:"features,omitempty"`
	// Disabled means that the sidecar takes no new work.
	Disabled bool `msgpack:"disabled,omitempty"`
	// DecodeInline means that the sidecar has no CPU of its own, so decode is better done by the host.
	DecodeInline bool `msgpack:"decodeInline,omitempty"`
	// MaxPayloadBytes bounds a body, before and after inflation.
	MaxPayloadBytes int `msgpack:"maxPayloadBytes,omitempty"`
	// MaxCalls bounds the calls in flight on this connection.
	MaxCalls int `msgpack:"maxCalls,omitempty"`
}

// A Receipt says that ClickHouse holds a call's rows.
type Receipt struct {
	// Rows is the number stored, now or by an earlier call with this key.
	Rows int `msgpack:"rows,omitempty"`
	// Rejected lists the rows left out under skipBadRows, by index.
	Rejected []Rejection `msgpack:"rejected,omitempty"`
	// Unlisted counts the items that were left out beyond those in Rejected.
	Unlisted int `msgpack:"unlisted,omitempty"`
	// Expired counts those of Rows that are past their table's TTL, and which ClickHouse deletes.
	Expired int `msgpack:"expired,omitempty"`
	// Queued means that the rows are in the sidecar's queue, and not yet in ClickHouse.
	Queued bool `msgpack:"queued,omitempty"`
	// Duplicate means that an earlier call with this key had already stored the rows.
	Duplicate bool `msgpack:"duplicate,omitempty"`
	// MaybeDuplicated means that some rows were sent twice and ClickHouse may hold both copies.
	MaybeDuplicated bool `msgpack:"maybeDuplicated,omitempty"`
}

// A Rejection is one row that was left out, counted from 0 within its call.
type Rejection struct {
	Index   int    `msgpack:"index"`
	Message string `msgpack:"message"`
	// Path is an OTLP item's place, such as resourceLogs[0].scopeLogs[1].logRecords[7].
	Path string `msgpack:"path,omitempty"`
}
