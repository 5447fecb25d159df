package clickhouse

import "github.com/ClickHouse/ch-go/proto"

func codeSet(codes ...proto.Error) map[proto.Error]bool {
	set := make(map[proto.Error]bool, len(codes))
	for _, code := range codes {
		set[code] = true
	}
	return set
}

var loginCodes = codeSet(
	proto.ErrUnknownUser, proto.ErrWrongPassword, proto.ErrRequiredPassword, proto.ErrIPAddressNotAllowed,
	proto.ErrAuthenticationFailed,
)

// setupCodes name something that is missing, mismatched or forbidden. Each stops an insert before its
// rows reach the table.
var setupCodes = codeSet(
	// Columns.
	proto.ErrThereIsNoColumn, proto.ErrNotFoundColumnInBlock, proto.ErrDuplicateColumn, proto.ErrNoSuchColumnInTable,
	proto.ErrNumberOfColumnsDoesntMatch, proto.ErrIllegalColumn, proto.ErrUnknownIdentifier, proto.ErrAmbiguousColumnName,
	// Types and functions.
	proto.ErrNumberOfArgumentsDoesntMatch, proto.ErrIllegalTypeOfArgument, proto.ErrUnknownFunction, proto.ErrUnknownType,
	proto.ErrTypeMismatch, proto.ErrCannotConvertType, proto.ErrNoCommonType, proto.ErrSuspiciousTypeForLowCardinality,
	// Tables, databases and clusters.
	proto.ErrBadArguments, proto.ErrNotImplemented, proto.ErrStorageRequiresParameter, proto.ErrUnknownStorage,
	proto.ErrTableAlreadyExists, proto.ErrUnknownTable, proto.ErrUnknownDatabase, proto.ErrBadGet, proto.ErrClusterDoesntExist,
	// Syntax.
	proto.ErrSyntaxError, proto.ErrUnknownFormat, proto.ErrIncorrectQuery,
	// Settings.
	proto.ErrUnknownSetting, proto.ErrReadonly, proto.ErrSettingConstraintViolation, proto.ErrReadonlySetting,
	// Rights.
	proto.ErrDatabaseAccessDenied, proto.ErrSupportIsDisabled, proto.ErrQueryIsProhibited, proto.ErrAccessDenied,
)

// columnListCodes and settingCodes can be the fault of the columns or the settings that a statement names.
var (
	columnListCodes = codeSet(proto.ErrNoSuchColumnInTable, proto.ErrDuplicateColumn, proto.ErrIllegalColumn, proto.ErrSyntaxError)
	settingCodes    = codeSet(
		proto.ErrUnknownSetting, proto.ErrSettingConstraintViolation, proto.ErrReadonlySetting, proto.ErrBadArguments,
		proto.ErrBadGet, proto.ErrCannotConvertType, proto.ErrSupportIsDisabled,
	)
)

// MayBlameColumns reports whether a set-up fault with this code can be that of an insert's list of columns.
func MayBlameColumns(code int) bool { return columnListCodes[proto.Error(code)] }

// BlamesKeys reports whether a set-up fault with this code is that of a key in a row.
func BlamesKeys(code int) bool { return proto.Error(code) == proto.ErrIncorrectData }

// MayBlameSettings reports whether a set-up fault with this code can be that of an insert's own settings.
func MayBlameSettings(code int) bool {
	return settingCodes[proto.Error(code)] || settingValueCodes[proto.Error(code)]
}

// overloadCodes turn an insert away before it writes.
var overloadCodes = codeSet(
	proto.ErrQuotaExceeded, proto.ErrTooManySimultaneousQueries, proto.ErrTooManyParts, proto.ErrServerOverloaded,
)

// errPermanentlyReadOnly is TABLE_IS_PERMANENTLY_READ_ONLY, which ch-go does not list.
const errPermanentlyReadOnly proto.Error = 774

// tableStateCodes come before a table writes anything, but other shards may have written theirs.
var tableStateCodes = codeSet(proto.ErrTooFewLiveReplicas, errPermanentlyReadOnly)

// profileCodes are how a user's profile stops a query, or a setting that would get around it.
var profileCodes = codeSet(
	proto.ErrQueryCacheUsedWithSystemTable, proto.ErrQueryCacheUsedWithNondeterministicFunctions,
	proto.ErrTooManyRows, proto.ErrTooManyBytes, proto.ErrTooManyRowsOrBytes, proto.ErrTooManyColumns,
	proto.ErrUnknownIdentifier, proto.ErrUnknownSetting, proto.ErrReadonly, proto.ErrSettingConstraintViolation,
	proto.ErrQueryCacheUsedWithNonThrowOverflowMode,
)

// transientCodes have nothing to do with a row, even if the server was reading one.
var transientCodes = codeSet(
	proto.ErrChecksumDoesntMatch, proto.ErrTimeoutExceeded, proto.ErrSocketTimeout, proto.ErrNetworkError,
	proto.ErrCannotAllocateMemory, proto.ErrMemoryLimitExceeded, proto.ErrNotEnoughSpace, proto.ErrCannotScheduleTask,
	proto.ErrAborted, proto.ErrQueryWasCancelled, proto.ErrQueryWasCancelledByClient,
	proto.ErrPocoException, // a request that ended early
)

// settingValueCodes are parse errors that a setting's value can cause as well as a row.
var settingValueCodes = codeSet(
	proto.ErrCannotParseText, proto.ErrCannotParseInputAssertionFailed, proto.ErrAttemptToReadAfterEOF,
	proto.ErrCannotParseNumber, proto.ErrCannotParseBool,
)

// limitCodes say that a statement has more rows or bytes than the user's profile allows.
var limitCodes = codeSet(proto.ErrTooManyRows, proto.ErrTooManyBytes, proto.ErrTooManyRowsOrBytes)

// rowFaults stand in for the server's own words, which quote the value.
var rowFaults = map[proto.Error]string{
	proto.ErrCannotParseText:                   "a text that is no value of the type",
	proto.ErrCannotParseEscapeSequence:         "a bad escape sequence",
	proto.ErrCannotParseQuotedString:           "a malformed string",
	proto.ErrCannotParseInputAssertionFailed:   "malformed JSON, or a value of the wrong type",
	proto.ErrAttemptToReadAfterEOF:             "a row that ends early",
	proto.ErrCannotReadAllData:                 "a row that ends early",
	proto.ErrCannotParseDate:                   "a value that is no date",
	proto.ErrCannotParseDatetime:               "a value that is no date and time",
	proto.ErrArgumentOutOfBound:                "a value out of range",
	proto.ErrCannotParseNumber:                 "a value that is no number of the type",
	proto.ErrIncorrectData:                     "malformed or unexpected data",
	proto.ErrTooLargeArraySize:                 "an array that is too large",
	proto.ErrCannotReadArrayFromText:           "a value that is no array",
	proto.ErrTooLargeStringSize:                "a string that is too long",
	proto.ErrIllegalDivision:                   "a division by zero",
	proto.ErrSizesOfArraysDontMatch:            "arrays that differ in length where they must not, as in a Nested column",
	proto.ErrCannotInsertNullInOrdinaryColumn:  "a null where none is allowed",
	proto.ErrCannotParseUUID:                   "a value that is no UUID",
	proto.ErrFunctionThrowIfValueIsNonZero:     "a value that throwIf refuses",
	proto.ErrDecimalOverflow:                   "a decimal overflow",
	proto.ErrCannotParseBool:                   "a value that is no boolean",
	proto.ErrCannotParseIpv4:                   "a value that is no IPv4 address",
	proto.ErrCannotParseIpv6:                   "a value that is no IPv6 address",
	proto.ErrUnknownElementOfEnum:              "a value that the enum lacks",
	proto.ErrValueIsOutOfRangeOfDataType:       "a value out of range",
	proto.ErrCannotAddDifferentAggregateStates: "an aggregate state that cannot be merged",
}
