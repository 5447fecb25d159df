package otlpgen

import (
	"fmt"
	"time"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
)

func (s *shop) logs(items int) *logspb.LogsData {
	request := &logspb.LogsData{}
	for _, length := range s.groups(items, 2.3) {
		scope := &logspb.ScopeLogs{Scope: s.scope()}
		for range length {
			scope.LogRecords = append(scope.LogRecords, s.logRecord())
		}
		request.ResourceLogs = append(request.ResourceLogs,
			&logspb.ResourceLogs{Resource: s.resource(6), SchemaUrl: schemaURL, ScopeLogs: []*logspb.ScopeLogs{scope}})
	}
	return request
}

func (s *shop) logRecord() *logspb.LogRecord {
	now := s.tick(20 * time.Millisecond)
	record := &logspb.LogRecord{
		TimeUnixNano: now, ObservedTimeUnixNano: now + s.Uint64N(uint64(time.Millisecond)),
		SeverityNumber: logspb.SeverityNumber_SEVERITY_NUMBER_INFO, SeverityText: "INFO",
	}
	if s.oneIn(15) {
		record.SeverityNumber, record.SeverityText = logspb.SeverityNumber_SEVERITY_NUMBER_WARN, "WARN"
	}
	if !s.oneIn(4) {
		record.TraceId, record.SpanId, record.Flags = s.bytes(16), s.bytes(8), 1
	}
	record.Body = stringValue(s.bend(pick(s.random,
		fmt.Sprintf("%s called with userId=%s", s.operation(), s.uuid()),
		fmt.Sprintf(`%s - "GET /api/%s/%s HTTP/1.1" 200 %d via_upstream "python-requests/2.32.3"`,
			s.address(), pick(s.random, nouns...), s.productID(), s.IntN(4000)),
		fmt.Sprintf("Finished %s in %d ms", s.operation(), s.IntN(300)),
		"Request received, looking up "+pick(s.random, nouns...))))
	record.Attributes = s.item(attributes{
		text("code.function.name", "shop/internal/handlers.(*Server)."+s.operation()),
		text("app.product.id", s.productID()),
		number("code.line.number", s.IntN(200)),
		text("thread.name", fmt.Sprint("worker-", s.IntN(8))),
	}[:s.IntN(5)])
	return record
}
