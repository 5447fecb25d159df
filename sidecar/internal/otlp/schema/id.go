package schema

// UnreadableID stands in wire bytes for an id that OTLP/JSON gave in no known form. No id has its
// length, so the reader refuses it as it does any bad id: with the payload, or with its item alone.
const UnreadableID = "not an id"
