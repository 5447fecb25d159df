package otlpgen

import (
	"fmt"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

const cumulative = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE

var latencyBounds = []float64{0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10_000}

func (s *shop) metrics(items int) *metricspb.MetricsData {
	request := &metricspb.MetricsData{}
	for _, length := range s.groups(items, 30) {
		s.tick(200 * time.Millisecond) // one collection gives all its points the same time
		scope := &metricspb.ScopeMetrics{Scope: s.scope()}
		for _, points := range s.groups(length, 3) {
			scope.Metrics = append(scope.Metrics, s.metric(points))
		}
		request.ResourceMetrics = append(request.ResourceMetrics,
			&metricspb.ResourceMetrics{Resource: s.resource(7), SchemaUrl: schemaURL, ScopeMetrics: []*metricspb.ScopeMetrics{scope}})
	}
	return request
}

func (s *shop) metric(points int) *metricspb.Metric {
	noun := pick(s.random, nouns...)
	named := func(measure, unit string) *metricspb.Metric {
		return &metricspb.Metric{
			Name: "shop." + noun + "." + measure, Unit: unit,
			Description: fmt.Sprintf("The %s of %s operations that this instance has handled since its process started.", measure, noun),
		}
	}
	var metric *metricspb.Metric
	switch share := s.IntN(100); {
	case share < 74:
		metric = named(pick(s.random, "count", "errors", "retries", "allocations", "volume"), "{operation}")
		metric.Data = &metricspb.Metric_Sum{Sum: &metricspb.Sum{
			AggregationTemporality: cumulative, IsMonotonic: true, DataPoints: repeat(points, s.numberPoint),
		}}
	case share < 86:
		metric = named(pick(s.random, "utilization", "backlog"), "1")
		metric.Data = &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: repeat(points, s.numberPoint)}}
	default:
		metric = named("duration", "ms")
		metric.Data = &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{
			AggregationTemporality: cumulative, DataPoints: repeat(points, s.histogramPoint),
		}}
	}
	return metric
}

func (s *shop) pointAttributes(n int) attributes {
	return s.item(attributes{
		text("state", pick(s.random, "idle", "used", "waiting", "failed")),
		text("operation", pick(s.random, verbs...)),
		text("peer.service", pick(s.random, services...)),
		number("status.code", pick(s.random, 200, 200, 404, 500)),
	}[:n])
}

func (s *shop) numberPoint() *metricspb.NumberDataPoint {
	point := &metricspb.NumberDataPoint{
		Attributes: s.pointAttributes(1 + s.IntN(4)), StartTimeUnixNano: Epoch, TimeUnixNano: s.now,
		Value: &metricspb.NumberDataPoint_AsInt{AsInt: s.Int64N(1 << s.IntN(28))},
	}
	if s.oneIn(4) {
		point.Value = &metricspb.NumberDataPoint_AsDouble{AsDouble: s.ExpFloat64()}
	}
	if s.oneIn(200) {
		point.Exemplars = []*metricspb.Exemplar{{
			TimeUnixNano: s.now, TraceId: s.bytes(16), SpanId: s.bytes(8), Value: &metricspb.Exemplar_AsInt{AsInt: 1},
		}}
	}
	return point
}

func (s *shop) histogramPoint() *metricspb.HistogramDataPoint {
	point := &metricspb.HistogramDataPoint{
		Attributes: s.pointAttributes(4), StartTimeUnixNano: Epoch, TimeUnixNano: s.now,
		ExplicitBounds: latencyBounds, BucketCounts: make([]uint64, len(latencyBounds)+1),
		Min: new(s.Float64()), Max: new(50 + 25*s.Float64()),
	}
	for bucket := 1; bucket <= 5; bucket++ {
		point.BucketCounts[bucket] = s.Uint64N(1024 >> (2 * (bucket - 1)))
		point.Count += point.BucketCounts[bucket]
	}
	point.Sum = new(float64(point.Count) * (4 + s.Float64()))
	return point
}

func repeat[T any](n int, next func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = next()
	}
	return values
}
