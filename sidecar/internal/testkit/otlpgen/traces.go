package otlpgen

import (
	"fmt"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

func (s *shop) traces(items int) *tracepb.TracesData {
	request := &tracepb.TracesData{}
	parent := &tracepb.Span{TraceId: s.bytes(16)}
	for _, length := range s.groups(items, 9) {
		scope := &tracepb.ScopeSpans{Scope: s.scope()}
		for range length {
			if s.oneIn(3) {
				parent = &tracepb.Span{TraceId: s.bytes(16)}
			}
			parent = s.span(parent)
			scope.Spans = append(scope.Spans, parent)
		}
		request.ResourceSpans = append(request.ResourceSpans,
			&tracepb.ResourceSpans{Resource: s.resource(3), SchemaUrl: schemaURL, ScopeSpans: []*tracepb.ScopeSpans{scope}})
	}
	return request
}

func (s *shop) span(parent *tracepb.Span) *tracepb.Span {
	start := s.tick(5 * time.Millisecond)
	duration := 1 + uint64(s.ExpFloat64()*float64(8*time.Millisecond))
	span := &tracepb.Span{
		TraceId: parent.TraceId, ParentSpanId: parent.SpanId, SpanId: s.bytes(8), Flags: 0x101,
		Kind:              pick(s.random, tracepb.Span_SPAN_KIND_SERVER, tracepb.Span_SPAN_KIND_CLIENT, tracepb.Span_SPAN_KIND_INTERNAL),
		StartTimeUnixNano: start, EndTimeUnixNano: start + duration,
		Status: &tracepb.Status{},
	}
	var pairs attributes
	span.Name, pairs = pick(s.random, s.httpCall, s.httpCall, s.rpcCall, s.rpcCall, s.databaseCall, s.localCall)()
	span.Attributes = s.item(pairs)
	for range pick(s.random, 0, 0, 0, 1, 1, 2) {
		event := &tracepb.Span_Event{TimeUnixNano: start + s.Uint64N(duration), Name: "message"}
		if !s.oneIn(3) {
			event.Attributes = attributes{text("message.type", pick(s.random, "SENT", "RECEIVED"))}
		}
		span.Events = append(span.Events, event)
	}
	if s.oneIn(50) {
		span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: "could not " + s.operation()}
	}
	if s.oneIn(100) {
		span.Links = []*tracepb.Span_Link{{TraceId: s.bytes(16), SpanId: s.bytes(8)}}
	}
	return span
}

func (s *shop) httpCall() (string, attributes) {
	method, route := pick(s.random, "GET", "GET", "POST"), "/api/"+pick(s.random, nouns...)
	target := route + "/" + s.productID()
	return method + " " + route, attributes{
		text("http.request.method", method),
		text("url.full", "http://frontend-proxy.shop.svc.cluster.local:8080"+target),
		text("http.route", route),
		text("url.scheme", "http"),
		text("server.address", "frontend-proxy.shop.svc.cluster.local"),
		number("server.port", 8080),
		text("user_agent.original", pick(s.random, "python-requests/2.32.3",
			"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) HeadlessChrome/131.0.6778.33 Safari/537.36")),
		text("network.protocol.version", "1.1"),
		text("network.peer.address", s.address()),
		number("http.response.status_code", pick(s.random, 200, 200, 200, 200, 308, 404, 500)),
		text("http.response.body.size", fmt.Sprint(s.IntN(4000))),
		text("upstream.cluster", "outbound|8080||frontend.shop.svc.cluster.local"),
		text("http.request.header.accept", "application/json, text/plain, */*"),
		text("response.flags", "-"),
		text("http.request.header.x-request-id", s.uuid()),
	}
}

func (s *shop) rpcCall() (string, attributes) {
	service := pick(s.random, services...)
	method := verbs[len(service)%len(verbs)] + "_" + pick(s.random, nouns[:3]...)
	return "shop." + service + "/" + method, attributes{
		text("rpc.system", "grpc"),
		text("rpc.service", "shop."+service),
		text("rpc.method", method),
		number("rpc.grpc.status_code", 0),
		text("server.address", service+".shop.svc.cluster.local"),
		text("network.transport", "tcp"),
		text("user_agent.original", "grpc-go/1.71.0 (linux; amd64) shop-"+service+"-client"),
		text("network.peer.address", s.address()),
		number("network.peer.port", 40_000+s.IntN(50)),
		text("app.product.id", s.productID()),
	}
}

func (s *shop) databaseCall() (string, attributes) {
	table := pick(s.random, nouns...)
	return "SELECT " + table, attributes{
		text("db.system.name", "postgresql"),
		text("db.namespace", "shop"),
		text("db.collection.name", table),
		text("db.query.text", fmt.Sprintf("SELECT id, owner_id, state, created_at, updated_at FROM %s WHERE owner_id = $1 AND state <> $2 ORDER BY updated_at DESC LIMIT 50", table)),
		text("server.address", "postgres.shop.svc.cluster.local"),
		number("server.port", 5432),
		number("db.response.returned_rows", s.IntN(50)),
	}
}

func (s *shop) localCall() (string, attributes) {
	pairs := attributes{
		text("app.user.currency", pick(s.random, "USD", "EUR", "CAD")),
		number("app.items.count", s.IntN(10)),
		fraction("app.order.amount", float64(s.IntN(50_000))/100),
		text("thread.name", fmt.Sprint("worker-", s.IntN(8))),
	}
	if s.oneIn(10) {
		pairs = append(pairs, list("app.product.ids", stringValue(s.productID()), stringValue(s.productID()), stringValue(s.productID())))
	}
	return s.operation(), pairs
}
