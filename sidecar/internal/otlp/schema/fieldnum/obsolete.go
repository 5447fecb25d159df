// Package fieldnum names the numbers of OTLP's fields, as constants, which a switch in a hot loop
// needs. A name is that of the message and then that of the field. Those in current.go are
// generated from the descriptors; those here are of fields that the descriptors no longer have.
package fieldnum

// ObsoleteInstrumentationLibraries is the list that scopeSpans, scopeLogs and scopeMetrics replaced.
const ObsoleteInstrumentationLibraries = 1000

// The metrics of OTLP before 0.9.
const (
	ObsoleteMetricIntGauge     = 4
	ObsoleteMetricIntSum       = 6
	ObsoleteMetricIntHistogram = 8
	ObsoleteDataPointLabels    = 1
)

// A profile of OTLP 1.8, where comments came before the id.
const (
	ObsoleteProfileProfileID              = 8
	ObsoleteProfileDroppedAttributesCount = 9
	ObsoleteProfileOriginalPayloadFormat  = 10
	ObsoleteProfileOriginalPayload        = 11
	ObsoleteProfileAttributeIndices       = 12
)

// A sample of OTLP 1.8 and 1.9, where the values came first.
const (
	ObsoleteSampleValues           = 2
	ObsoleteSampleAttributeIndices = 3
	ObsoleteSampleLinkIndex        = 4
)
