# Conversations between a caller, a client and a scripted sidecar. Every client must pass them all:
# clients/go/conversation_test.go and clients/node/test/conversations.test.mjs play them over a socket.
#
# A conversation has a name and steps, and may have:
#   fallback: true     the host has its own insert and insertRows
#   absent: true       nothing listens at first
#   killSwitch: VALUE  OUTRIGGER_DISABLED; with `warns: true` the client must warn of it, else it must not
#   mayFlush: true     a client may send a flush at any time, to learn the fate of a failed call's pieces sooner
#
# The caller's steps. Each call gets a name, and runs beside the steps that follow.
#   insert: NAME       an OTLP request of logs, of `bytes` (4)
#   insertRows: NAME   `lines` (one row), repeated `times`, for the table t. A number is a row of that many bytes,
#                      with its line end. They are passed as bytes, or with `values: true` as objects.
#                      Both take `options` by their names in the protocol, `timeoutMs`, and `keyOf` an earlier call.
#   flush: NAME        close: NAME        cancel: NAME
#   accepted: NAME     waits until the caller hears of acceptance
#   outcome: NAME      waits for the call's end: a `receipt`, an `error`, `fallback: true`, or for flush and close nothing.
#                      Absent fields must be zero. An error's `message` need only be part of the real one.
#   waiting: NAME      the call has not ended
#
# The sidecar's steps. It answers pings and stats by itself.
#   hello: {…}         takes the next connection and answers its hello, with these keys changed
#   turnAway: {…}      the same, but answers with this error and hangs up
#   expect: NAME       the next frame is the call's, with its options and key and no other keys but `piece`, `last` and
#                      `madeUpKey`. The option `ack: stored` is never sent.
#                      `resent: true`: it has resentAfterMs. `announced: true`: it has no body. `size`, if given, is checked.
#   expectChunks: NAME the next frames are the whole body of `piece`
#   expectCancel: NAME the next frame cancels `piece`
#   expectFlush: true
#   to: NAME           sends the header `send`, with the id of `piece`. A receipt or an error implies its type.
#   sidecar: hangUp    or exit (also stops listening), listen, or mute (answers pings no more)
#   client: quiet      has sent nothing more; or `disconnected`: has noticed that it has no connection
#
# At the end the client must be quiet.

# Hello and features

- name: an insert is accepted, and then has its receipt
  steps:
    - {insert: a, options: {tenant: eu, constants: {project: "7"}}}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {type: accepted}}
    - {accepted: a}
    - {waiting: a}
    - {to: a, send: {receipt: {rows: 3, maybeDuplicated: true}}}
    - {outcome: a, receipt: {rows: 3, maybeDuplicated: true}}

- name: short rows are one piece, which is the last
  steps:
    - insertRows: a
      lines: ["[1]"]
      options: {key: k, tenant: eu, columns: ["n"], settings: {insert_quorum: "2"}, skipBadRows: true}
    - {hello: {}}
    - {expect: a, last: true}
    - {to: a, send: {receipt: {rows: 1}}}
    - {accepted: a}
    - {outcome: a, receipt: {rows: 1}}

- name: no rows at all are still a call
  steps:
    - {insertRows: a, lines: []}
    - {hello: {}}
    - {expect: a, last: true, size: 0}
    - {to: a, send: {receipt: {}}}
    - {outcome: a, receipt: {}}

- name: last goes only to a sidecar that lists it, on a resend too
  steps:
    - {insertRows: a}
    - {hello: {features: [insertRows]}}
    - {expect: a}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: a, last: true, resent: true}
    - {sidecar: hangUp}
    - {hello: {features: [insertRows]}}
    - {expect: a, resent: true}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}

- name: a call that the sidecar does not list is misconfigured, and is not sent
  fallback: true
  steps:
    - {insert: a}
    - {hello: {features: [insertRows], release: 0.0.1}}
    - {outcome: a, error: {code: misconfigured, retryable: true, message: "version 0.0.1, has no insert call"}}

- name: a server of another protocol version is out of reach
  fallback: true
  steps:
    - {insert: a}
    - {hello: {version: 2}}
    - {outcome: a, fallback: true}

- name: a sidecar that refuses the hello is out of reach
  fallback: true
  steps:
    - {insert: a}
    - {turnAway: {code: misconfigured, message: "no"}}
    - {outcome: a, fallback: true}

- name: a sidecar at its connection limit is in reach, and is tried again
  fallback: true
  steps:
    - {insert: a}
    - {turnAway: {code: busy, message: full}}
    - {client: disconnected}
    - {insert: b, timeoutMs: 50}
    - {outcome: b, error: {code: busy, retryable: true, message: full}}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}

- name: madeUpKey goes only to a sidecar that lists it, on a resend too
  steps:
    - {insert: a}
    - {hello: &current {features: [insert, insertRows, last, madeUpKey, ack]}}
    - {expect: a, madeUpKey: true}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: a, resent: true}
    - {sidecar: hangUp}
    - {hello: *current}
    - {expect: a, resent: true, madeUpKey: true}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}

- name: a key is the caller's if it chose it, or repeats a call with it
  steps:
    - {insertRows: a}
    - {hello: *current}
    - {expect: a, last: true, madeUpKey: true}
    - {to: a, send: {error: {code: unknown_outcome}}}
    - {outcome: a, error: {code: unknown_outcome, retryable: true}}
    - {insertRows: again, keyOf: a}
    - {expect: again, last: true}
    - {insert: b, options: {key: k}}
    - {expect: b}

# Queued calls and skipped items

- name: a queued call has its receipt at once, and flush and close wait for nothing more
  steps:
    - {insert: a, options: {ack: queued}}
    - {hello: *current}
    - {expect: a, madeUpKey: true}
    - {to: a, send: {type: accepted}}
    - {to: a, send: {receipt: {rows: 3, queued: true}}}
    - {accepted: a}
    - {outcome: a, receipt: {rows: 3, queued: true}}
    - {flush: f}
    - {outcome: f}
    - {close: c}
    - {outcome: c}

- name: rows are queued if any piece is, and their counts add up
  steps:
    - {insertRows: a, lines: [200000], times: 3, options: {key: k, ack: queued}}
    - {hello: *current}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {receipt: {rows: 1, duplicate: true, expired: 1, unlisted: 2}}}
    - {expect: a, piece: 1}
    - {to: a, piece: 1, send: {receipt: {rows: 1, queued: true, expired: 1, unlisted: 3}}}
    - {expect: a, piece: 2, last: true}
    - {to: a, piece: 2, send: {receipt: {rows: 1, duplicate: true}}}
    - {outcome: a, receipt: {rows: 3, queued: true, expired: 2, unlisted: 5}}

- name: an insert lists the items that it skipped by their paths
  steps:
    - {insert: a, options: {key: k, skipBadRows: true}}
    - {hello: *current}
    - {expect: a}
    - to: a
      send:
        receipt: &skipped
          rows: 7
          unlisted: 40
          rejected:
            - {index: 0, message: late, path: "resourceLogs[0].scopeLogs[0].logRecords[0]"}
            - {index: 5, message: later, path: "resourceLogs[1].scopeLogs[0].logRecords[2]"}
    - {outcome: a, receipt: *skipped}

- name: a sidecar without the feature ack gets no queued call, and no insert that skips
  fallback: true
  steps:
    - {insert: a, options: {ack: queued}}
    - {hello: {release: 0.1.0}}
    - {outcome: a, error: {code: misconfigured, retryable: true, message: "version 0.1.0, has no queue"}}
    - {insertRows: b, options: {ack: queued}}
    - {outcome: b, error: {code: misconfigured, retryable: true, message: "has no queue"}}
    - {insert: c, options: {skipBadRows: true}}
    - {outcome: c, error: {code: misconfigured, retryable: true, message: "has no skipBadRows for insert"}}

- name: stored is the default, so any sidecar takes it
  steps:
    - {insert: a, options: {ack: stored}}
    - {hello: {}}
    - {expect: a}
    - {insertRows: b, options: {ack: stored}}
    - {expect: b, last: true}

- name: a queued call falls back like any other
  fallback: true
  absent: true
  steps:
    - {insert: a, options: {ack: queued}}
    - {outcome: a, fallback: true}

# Unknown keys and codes

- name: unknown keys, frames and ids are ignored
  steps:
    - {insert: a}
    - {hello: {colour: red, features: [insert, teleport]}}
    - {expect: a}
    - {to: a, send: {type: progress, percent: 50}}
    - {to: a, send: {id: 123456, receipt: {rows: 9}}}
    - {to: a, send: {hint: 1, receipt: {rows: 1, tables: {logs: 1}}}}
    - {outcome: a, receipt: {rows: 1}}

- name: an unknown code is retryable if the sidecar says so
  fallback: true
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {error: {code: over_quota, message: later, retryable: true, afterMs: 5}}}
    - {outcome: a, error: {code: over_quota, retryable: true, message: later}}
    - {insertRows: b}
    - {expect: b, last: true}
    - {to: b, send: {error: {code: forbidden, message: never}}}
    - {outcome: b, error: {code: forbidden, message: never}}

- name: known codes keep their meaning without retryable, and none but disabled falls back
  fallback: true
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {error: {code: bad_payload}}}
    - {outcome: a, error: {code: bad_payload}}
    - {insert: b}
    - {expect: b}
    - {to: b, send: {error: {code: too_large}}}
    - {outcome: b, error: {code: too_large}}
    - {insert: c}
    - {expect: c}
    - {to: c, send: {error: {code: rejected, row: 3, written: 2, clickhouseCode: 27}}}
    - {outcome: c, error: {code: rejected, row: 3, written: 2, clickhouseCode: 27}}
    - {insert: d}
    - {expect: d}
    - {to: d, send: {error: {code: key_reused}}}
    - {outcome: d, error: {code: key_reused}}
    - {insert: e}
    - {expect: e}
    - {to: e, send: {error: {code: busy}}}
    - {outcome: e, error: {code: busy, retryable: true}}
    - {insert: f}
    - {expect: f}
    - {to: f, send: {error: {code: unavailable}}}
    - {outcome: f, error: {code: unavailable, retryable: true}}
    - {insert: g}
    - {expect: g}
    - {to: g, send: {error: {code: timeout}}}
    - {outcome: g, error: {code: timeout, retryable: true}}
    - {insert: h}
    - {expect: h}
    - {to: h, send: {error: {code: misconfigured}}}
    - {outcome: h, error: {code: misconfigured, retryable: true}}
    - {insert: i}
    - {expect: i}
    - {to: i, send: {error: {code: unknown_outcome}}}
    - {outcome: i, error: {code: unknown_outcome, retryable: true}}

# Bodies

- name: a long body waits for ready, and each ready gets all of it
  steps:
    - {insert: a, bytes: 700000}
    - {hello: {}}
    - {expect: a, announced: true}
    - {client: quiet}
    - {to: a, send: {type: ready}}
    - {expectChunks: a}
    - {to: a, send: {type: accepted}}
    - {accepted: a}
    - {to: a, send: {type: ready}}
    - {expectChunks: a}
    - {to: a, send: {type: accepted}}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}

- name: ready can come for a body that was sent whole
  steps:
    - {insert: a, bytes: 262144}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {type: ready}}
    - {expectChunks: a}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}

# Pieces

- name: the first piece goes alone, and then four wait for acceptance
  steps:
    - {insertRows: a, lines: [200000], times: 6}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {client: quiet}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1}
    - {expect: a, piece: 2}
    - {expect: a, piece: 3}
    - {expect: a, piece: 4}
    - {client: quiet}
    - {to: a, piece: 1, send: {type: accepted}}
    - {expect: a, piece: 5, last: true}
    - {to: a, piece: 2, send: {type: accepted}}
    - {to: a, piece: 3, send: {type: accepted}}
    - {to: a, piece: 4, send: {type: accepted}}
    - {to: a, piece: 5, send: {type: accepted}}
    - {accepted: a}
    - {to: a, piece: 5, send: {receipt: {rows: 1}}}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {to: a, piece: 1, send: {receipt: {rows: 1, maybeDuplicated: true}}}
    - {to: a, piece: 2, send: {receipt: {rows: 1}}}
    - {to: a, piece: 3, send: {receipt: {rows: 1}}}
    - {client: quiet}
    - {waiting: a}
    - {to: a, piece: 4, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 6, maybeDuplicated: true}}

- name: bytes and values are cut at the same line ends
  steps:
    - {insertRows: a, lines: &uneven [131072, 131072, 100, 262145, 262144]}
    - {hello: {}}
    - {expect: a, piece: 0, size: 262144}
    - {to: a, piece: 0, send: &duplicate {receipt: {rows: 1, duplicate: true}}}
    - {expect: a, piece: 1, size: 100}
    - {to: a, piece: 1, send: *duplicate}
    - {expect: a, piece: 2, size: 262145, announced: true}
    - {to: a, piece: 2, send: *duplicate}
    - {expect: a, piece: 3, size: 262144, last: true}
    - {to: a, piece: 3, send: *duplicate}
    - {outcome: a, receipt: {rows: 4, duplicate: true}}
    - {insertRows: b, lines: *uneven, values: true}
    - {expect: b, piece: 0, size: 262144}
    - {to: b, piece: 0, send: *duplicate}
    - {expect: b, piece: 1, size: 100}
    - {to: b, piece: 1, send: *duplicate}
    - {expect: b, piece: 2, size: 262145, announced: true}
    - {to: b, piece: 2, send: *duplicate}
    - {expect: b, piece: 3, size: 262144, last: true}
    - {to: b, piece: 3, send: *duplicate}
    - {outcome: b, receipt: {rows: 4, duplicate: true}}

- name: rows under a dedupToken are never cut
  steps:
    - {insertRows: a, lines: [200000], times: 3, options: {dedupToken: once}}
    - {hello: {}}
    - {expect: a, last: true, size: 600000, announced: true}
    - {to: a, send: {type: ready}}
    - {expectChunks: a}
    - {to: a, send: {receipt: {rows: 3}}}
    - {outcome: a, receipt: {rows: 3}}

- name: a repeated call stops where its bytes differ
  steps:
    - {insertRows: a, lines: [200000], times: 3, options: {key: k}}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: *duplicate}
    - {expect: a, piece: 1}
    - {client: quiet}
    - {to: a, piece: 1, send: {error: {code: key_reused}}}
    - {outcome: a, error: {code: key_reused, written: 1}}

- name: the receipt of a whole earlier call ends a call that was built anew
  steps:
    - {insertRows: a, lines: [200000], times: 4, options: {key: k, onKeyReuse: duplicate}}
    - {hello: {features: [insertRows, last, onKeyReuse]}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: *duplicate}
    - {expect: a, piece: 1}
    - {to: a, piece: 1, send: {receipt: {rows: 9, duplicate: true, queued: true}, whole: true}}
    - {outcome: a, receipt: {rows: 9, duplicate: true, queued: true}}

- name: a call that has stored rows of its own is no duplicate of a whole earlier one
  steps:
    - {insertRows: a, lines: [200000], times: 4, options: {key: k, onKeyReuse: duplicate}}
    - {hello: {features: [insertRows, last, onKeyReuse]}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {expect: a, piece: 1}
    - {to: a, piece: 1, send: {receipt: {rows: 9, duplicate: true}, whole: true}}
    - {outcome: a, error: {code: key_reused, written: 1}}

- name: a reused key says whether the earlier call is stored, and onKeyReuse needs its feature
  steps:
    - {insert: a, options: {key: k}}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {error: {code: key_reused, earlierStored: true}}}
    - {outcome: a, error: {code: key_reused, earlierStored: true}}
    - {insert: b, options: {key: k, onKeyReuse: duplicate}}
    - {outcome: b, error: {code: misconfigured, message: onKeyReuse, retryable: true}}

- name: a piece goes alone after any result that came without acceptance
  steps:
    - {insertRows: a, lines: [200000], times: 3, options: {key: k}}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {expect: a, piece: 1}
    - {client: quiet}
    - {to: a, piece: 1, send: *duplicate}
    - {expect: a, piece: 2, last: true}
    - {to: a, piece: 2, send: *duplicate}
    - {outcome: a, receipt: {rows: 3}}

- name: indexes count the rows of the whole input, whatever earlier receipts list
  steps:
    # Each piece has two rows, and three lines that are none.
    - {insertRows: a, lines: &twoRows [200000, "{}", " \t\r", ",", "\uFEFF"], times: 3, options: {skipBadRows: true}}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1}
    - {expect: a, piece: 2, last: true}
    - {to: a, piece: 2, send: {receipt: {rejected: [{index: 1, message: last}, {index: 0, message: late}]}}}
    # The receipts of a resend and of a duplicate do not list again what was left out.
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {to: a, piece: 1, send: *duplicate}
    - {outcome: a, receipt: {rows: 2, rejected: [{index: 4, message: late}, {index: 5, message: last}]}}

- name: indexes count values over the whole input too
  steps:
    - {insertRows: a, lines: [200000, "{}"], times: 2, values: true, options: {skipBadRows: true}}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {receipt: {rows: 1, rejected: [{index: 1, message: early}]}}}
    - {expect: a, piece: 1, last: true}
    - {to: a, piece: 1, send: {receipt: {rows: 1, rejected: [{message: late}]}}}
    - {outcome: a, receipt: {rows: 2, rejected: [{index: 1, message: early}, {index: 2, message: late}]}}

- name: the earliest failed piece speaks, with the row and written of the whole call
  mayFlush: true
  steps:
    - {insertRows: a, lines: *twoRows, times: 3}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1}
    - {expect: a, piece: 2, last: true}
    - {to: a, piece: 2, send: {error: {code: rejected, message: an earlier piece failed}}}
    - to: a
      piece: 1
      send: {error: {code: rejected, row: 2, written: 1, clickhouseCode: 27, message: "unlike row 22, row 2 is bad"}}
    - {client: quiet}
    - {waiting: a}
    - {to: a, piece: 0, send: {receipt: {rows: 2}}}
    - {outcome: a, error: {code: rejected, row: 4, written: 3, clickhouseCode: 27, message: "unlike row 22, row 4 is bad"}}

- name: doubt about a later piece outranks a refusal
  mayFlush: true
  steps:
    - {insertRows: a, lines: [200000], times: 3}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1}
    - {expect: a, piece: 2, last: true}
    - {to: a, piece: 0, send: {error: {code: rejected, row: 1}}}
    - {to: a, piece: 1, send: {error: {code: unknown_outcome, message: no reply}}}
    - {to: a, piece: 2, send: {error: {code: unavailable}}}
    - {outcome: a, error: {code: unknown_outcome, retryable: true, message: no reply}}

- name: a code that promises that nothing was written is not passed on when a piece was
  fallback: true
  steps:
    - {insertRows: a, lines: [200000], times: 2}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {expect: a, piece: 1, last: true}
    - {to: a, piece: 1, send: {error: {code: disabled}}}
    - {outcome: a, error: {code: unknown_outcome, retryable: true, written: 1}}

- name: a code that promises that nothing was written stands when every piece has it
  mayFlush: true
  steps:
    - {insertRows: a, lines: [200000], times: 2}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1, last: true}
    - {to: a, piece: 0, send: {error: {code: unavailable, message: first}}}
    - {to: a, piece: 1, send: {error: {code: unavailable, message: second}}}
    - {outcome: a, error: {code: unavailable, retryable: true, message: first}}

- name: a failed call does not wait for other calls
  mayFlush: true
  steps:
    - {insert: other}
    - {hello: {}}
    - {expect: other}
    - {to: other, send: {type: accepted}}
    - {insertRows: a, lines: [200000], times: 2}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1, last: true}
    - {to: a, piece: 1, send: {error: {code: rejected, row: 1, message: bad}}}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {outcome: a, error: {code: rejected, row: 2, written: 1, message: "row 2: bad"}}
    - {waiting: other}

# Lost connections

- name: unanswered pieces are resent in ascending order
  fallback: true
  steps:
    - {insertRows: a, lines: [200000], times: 4}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1}
    - {expect: a, piece: 2}
    - {expect: a, piece: 3, last: true}
    - {to: a, piece: 1, send: {type: accepted}}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {sidecar: exit}
    - {client: disconnected}
    - {sidecar: listen}
    - {hello: {}}
    - {expect: a, piece: 1, resent: true}
    - {expect: a, piece: 2, resent: true}
    - {expect: a, piece: 3, resent: true, last: true}
    - {to: a, piece: 1, send: {receipt: {rows: 1}}}
    - {to: a, piece: 2, send: {receipt: {rows: 1}}}
    - {to: a, piece: 3, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 4}}

- name: the pieces after a failed one are not resent, as they would overtake it
  mayFlush: true
  steps:
    - {insertRows: a, lines: [200000], times: 3}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1}
    - {expect: a, piece: 2, last: true}
    - {to: a, piece: 1, send: {error: {code: rejected, row: 1, message: bad}}}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: a, piece: 0, resent: true}
    - {to: a, piece: 0, send: {receipt: {rows: 1}}}
    - {outcome: a, error: {code: unknown_outcome, retryable: true, written: 1, message: "an earlier piece failed: bad"}}

- name: closed for a piece after a failed one is no sign that the sidecar is leaving
  mayFlush: true
  steps:
    - {insertRows: a, lines: [200000], times: 2}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1, last: true}
    - {to: a, piece: 0, send: {error: {code: misconfigured}}}
    - {to: a, piece: 1, send: {error: {code: closed}}}
    - {outcome: a, error: {code: misconfigured, retryable: true}}

- name: a resend that is turned down may have been written all the same
  fallback: true
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: a, resent: true}
    - {to: a, send: {error: {code: busy}}}
    - {outcome: a, error: {code: unknown_outcome, retryable: true}}

- name: a body that was never asked for is sent anew, and not as a resend
  steps:
    - {insert: a, bytes: 300000}
    - {hello: {}}
    - {expect: a, announced: true}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: a, announced: true}
    - {to: a, send: {error: {code: busy}}}
    - {outcome: a, error: {code: busy, retryable: true}}

- name: a call that a leaving sidecar turns down goes to the next one
  steps:
    - {insert: new}
    - {hello: {}}
    - {expect: new}
    - {insert: held}
    - {expect: held}
    - {to: held, send: {type: accepted}}
    - {to: new, send: {error: {code: closed}}}
    - {to: held, send: {error: {code: closed}}}
    - {client: quiet}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: new}
    - {expect: held, resent: true}
    - {to: new, send: {receipt: {rows: 1}}}
    - {to: held, send: {receipt: {rows: 2}}}
    - {outcome: new, receipt: {rows: 1}}
    - {outcome: held, receipt: {rows: 2}}

- name: a sidecar that answers no ping is lost
  steps:
    - {insert: a}
    - {hello: {}}
    - {sidecar: mute}
    - {expect: a}
    - {client: disconnected}
    - {hello: {}}
    - {expect: a, resent: true}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}

- name: without a sidecar or a fallback, a call waits until its timeout
  absent: true
  steps:
    - {insert: patient}
    - {client: disconnected}
    - {insert: hasty, timeoutMs: 50}
    - {outcome: hasty, error: {code: unavailable, retryable: true}}
    - {sidecar: listen}
    - {hello: {}}
    - {expect: patient}
    - {to: patient, send: {receipt: {rows: 1}}}
    - {outcome: patient, receipt: {rows: 1}}

# Timeouts and cancelling

- name: a timeout withdraws the call, and is in doubt only if the body has gone out
  fallback: true
  steps:
    - {insert: first}
    - {hello: {}}
    - {expect: first}
    - {insert: whole, timeoutMs: 1000}
    - {expect: whole}
    - {expectCancel: whole}
    - {outcome: whole, error: {code: unknown_outcome, retryable: true}}
    - {to: whole, send: {receipt: {rows: 1}}}
    - {insert: long, bytes: 300000, timeoutMs: 1000}
    - {expect: long, announced: true}
    - {expectCancel: long}
    - {outcome: long, error: {code: timeout, retryable: true}}

- name: a call whose time runs out before the hello falls back
  fallback: true
  steps:
    - {insert: a, timeoutMs: 50}
    - {outcome: a, fallback: true}

- name: cancelling withdraws the call, and is in doubt only if the body has gone out
  fallback: true
  steps:
    - {insert: unsent}
    - {cancel: unsent}
    - {outcome: unsent, error: {code: closed, retryable: true}}
    - {insert: whole}
    - {hello: {}}
    - {expect: whole}
    - {cancel: whole}
    - {expectCancel: whole}
    - {outcome: whole, error: {code: unknown_outcome, retryable: true}}
    - {insert: long, bytes: 300000}
    - {expect: long, announced: true}
    - {cancel: long}
    - {expectCancel: long}
    - {outcome: long, error: {code: closed, retryable: true}}

# The fallback

- name: without a sidecar, calls fall back
  fallback: true
  absent: true
  steps:
    - {insert: a}
    - {outcome: a, fallback: true}
    - {insertRows: b, lines: [200000], times: 3, options: {key: k}}
    - {outcome: b, fallback: true}

- name: calls that no sidecar holds fall back when it exits
  fallback: true
  steps:
    - {insert: long, bytes: 300000}
    - {hello: {}}
    - {expect: long, announced: true}
    - {insert: refused}
    - {expect: refused}
    - {to: refused, send: {error: {code: closed}}}
    - {sidecar: exit}
    - {outcome: long, fallback: true}
    - {outcome: refused, fallback: true}

- name: a key that a sidecar may know gets no fallback, and others do
  fallback: true
  steps:
    - {insert: stored, options: {key: stored}}
    - {hello: {}}
    - {expect: stored}
    - {to: stored, send: {receipt: {rows: 1}}}
    - {outcome: stored, receipt: {rows: 1}}
    - {insert: doubtful}
    - {expect: doubtful}
    - {to: doubtful, send: {error: {code: unknown_outcome}}}
    - {outcome: doubtful, error: {code: unknown_outcome, retryable: true}}
    - {insert: batched}
    - {expect: batched}
    - {to: batched, send: {type: accepted}}
    - {to: batched, send: {error: {code: misconfigured}}}
    - {outcome: batched, error: {code: misconfigured, retryable: true}}
    - {insert: refused}
    - {expect: refused}
    - {to: refused, send: {error: {code: misconfigured}}}
    - {outcome: refused, error: {code: misconfigured, retryable: true}}
    - {insert: open, options: {key: open}}
    - {expect: open}
    - {sidecar: exit}
    - {client: disconnected}
    - {insert: a, keyOf: stored, timeoutMs: 50}
    - {insert: b, keyOf: doubtful, timeoutMs: 50}
    - {insert: c, keyOf: batched, timeoutMs: 50}
    - {insert: d, keyOf: open, timeoutMs: 50}
    - {outcome: a, error: {code: unknown_outcome, retryable: true}}
    - {outcome: b, error: {code: unknown_outcome, retryable: true}}
    - {outcome: c, error: {code: unknown_outcome, retryable: true}}
    - {outcome: d, error: {code: unknown_outcome, retryable: true}}
    - {insert: e, keyOf: refused}
    - {outcome: e, fallback: true}
    - {insert: f, keyOf: stored, options: {tenant: another}}
    - {outcome: f, fallback: true}
    - {waiting: open}

- name: a key whose resend was refused gets no fallback
  fallback: true
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {sidecar: hangUp}
    - {client: disconnected}
    - {hello: {}}
    - {expect: a, resent: true}
    - {to: a, send: {error: {code: misconfigured}}}
    - {outcome: a, error: {code: misconfigured, retryable: true}}
    - {sidecar: exit}
    - {client: disconnected}
    - {insert: again, keyOf: a, timeoutMs: 50}
    - {outcome: again, error: {code: unknown_outcome, retryable: true}}

- name: no code promises that nothing was written while another call with the key is open
  steps:
    - {insert: first, options: {key: k}}
    - {hello: {}}
    - {expect: first}
    - {insert: second, options: {key: k}}
    - {expect: second}
    - {to: second, send: {error: {code: busy}}}
    - {outcome: second, error: {code: unknown_outcome, retryable: true}}

# Switched off

- name: a switched-off sidecar is asked about a caller's key, and not about a made-up one
  fallback: true
  steps:
    - {insert: madeUp}
    - {hello: {disabled: true}}
    - {outcome: madeUp, fallback: true}
    - {insert: known, options: {key: known}}
    - {expect: known}
    - {to: known, send: *duplicate}
    - {outcome: known, receipt: {rows: 1, duplicate: true}}
    - {insertRows: new, lines: [200000], times: 2, options: {key: new}}
    - {expect: new, piece: 0}
    - {to: new, piece: 0, send: {error: {code: disabled}}}
    - {outcome: new, fallback: true}

- name: a switched-off sidecar is an error without a fallback
  steps:
    - {insert: a}
    - {hello: {disabled: true, features: [insertRows]}}
    - {outcome: a, error: {code: disabled, retryable: true}}
    - {insert: b, options: {key: k}}
    - {outcome: b, error: {code: misconfigured, retryable: true}}

- name: a resend that a switched-off sidecar does not know falls back
  fallback: true
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {sidecar: hangUp}
    - {hello: {disabled: true}}
    - {expect: a, resent: true}
    - {to: a, send: {error: {code: disabled}}}
    - {outcome: a, fallback: true}

- name: a switched-off sidecar that does not know a first piece says nothing of the later ones
  fallback: true
  mayFlush: true
  steps:
    - {insertRows: a, lines: [200000], times: 2, options: {key: k}}
    - {hello: {}}
    - {expect: a, piece: 0}
    - {to: a, piece: 0, send: {type: accepted}}
    - {expect: a, piece: 1, last: true}
    - {to: a, piece: 1, send: {receipt: {rows: 1}}}
    - {to: a, piece: 0, send: {error: {code: unavailable}}}
    - {outcome: a, error: {code: unknown_outcome, retryable: true, written: 1}}
    - {insertRows: again, lines: [200000], times: 2, options: {key: k}}
    - {expect: again, piece: 0}
    - {to: again, piece: 0, send: {error: {code: disabled}}}
    - {outcome: again, error: {code: unknown_outcome, retryable: true}}

- name: the kill switch sends every call to its fallback
  killSwitch: " TRUE\n"
  fallback: true
  steps:
    - {insert: a}
    - {insertRows: b}
    - {outcome: a, fallback: true}
    - {outcome: b, fallback: true}

- name: the kill switch can name calls
  killSwitch: decode, insert_rows
  steps:
    - {insertRows: a}
    - {outcome: a, error: {code: disabled, retryable: true}}
    - {insert: b}
    - {hello: {}}
    - {expect: b}

- name: the kill switch can say no
  killSwitch: "False"
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}

- name: an unknown word in the kill switch switches everything off, with a warning
  killSwitch: inserts
  warns: true
  steps:
    - {insert: a}
    - {insertRows: b}
    - {outcome: a, error: {code: disabled, retryable: true}}
    - {outcome: b, error: {code: disabled, retryable: true}}

# Flush and close

- name: flush waits for the earlier inserts alone, and their errors are their own
  steps:
    - {flush: idle}
    - {outcome: idle}
    - {insert: earlier}
    - {hello: {}}
    - {expect: earlier}
    - {flush: f}
    - {expectFlush: true}
    - {insert: later}
    - {expect: later}
    - {waiting: f}
    - {to: earlier, send: {error: {code: rejected}}}
    - {outcome: earlier, error: {code: rejected}}
    - {outcome: f}

- name: a flush follows its inserts to the next connection
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {flush: f}
    - {expectFlush: true}
    - {sidecar: hangUp}
    - {hello: {}}
    - {expect: a, resent: true}
    - {expectFlush: true}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: f}

- name: close flushes, refuses new calls and waits for receipts
  fallback: true
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {close: c}
    - {expectFlush: true}
    - {insert: late}
    - {outcome: late, error: {code: closed, retryable: true}}
    - {waiting: c}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: a, receipt: {rows: 1}}
    - {outcome: c}

- name: a close that is cut short leaves its calls in doubt
  steps:
    - {insert: a}
    - {hello: {}}
    - {expect: a}
    - {to: a, send: {type: accepted}}
    - {accepted: a}
    - {close: c}
    - {expectFlush: true}
    - {cancel: c}
    - {outcome: a, error: {code: unknown_outcome, retryable: true}}

# Limits

- name: calls past maxCalls wait, and a flush passes them
  steps:
    - {insert: a}
    - {hello: {maxCalls: 1}}
    - {expect: a}
    - {insert: hasty, timeoutMs: 50}
    - {outcome: hasty, error: {code: timeout, retryable: true}}
    - {flush: f}
    - {expectFlush: true}
    - {insert: b}
    - {to: a, send: {receipt: {rows: 1}}}
    - {outcome: f}
    - {expect: b}
    - {to: b, send: {receipt: {rows: 2}}}
    - {outcome: b, receipt: {rows: 2}}

- name: a body past maxPayloadBytes is the sidecar's to refuse, but values are read no further than that
  steps:
    - {insert: a, bytes: 2000001}
    - {hello: {maxPayloadBytes: 2000000}}
    - {expect: a, announced: true}
    - {to: a, send: {error: {code: too_large}}}
    - {outcome: a, error: {code: too_large}}
    - {insertRows: b, lines: [200000], times: 11, values: true, options: {dedupToken: once}}
    - {outcome: b, error: {code: too_large, message: 2000000 bytes}}
    - {insertRows: c, lines: [200000], times: 10, values: true, options: {dedupToken: once}}
    - {expect: c, last: true, size: 2000000, announced: true}
