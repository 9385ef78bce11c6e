package h2

import (
	"encoding/binary"
	"net/http"
	"net/textproto"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

// The headers of answers are written as HPACK's plain literals (RFC 7541, section 6.2.2). That takes some 200 bytes more
// than a table would, but no memory for each connection, no search, and no lock.
const (
	literalField  = 0x00
	literalStatus = 0x08
	// tableSizeZero comes first on a connection, after which no setting of the client's calls for another size.
	tableSizeZero = 0x20
)

func appendStatus(block []byte, code int) []byte {
	return strconv.AppendInt(append(block, literalStatus, 3), int64(code), 10)
}

// appendFields leaves out what HTTP/2 cannot carry.
func appendFields(block []byte, name string, values []string) []byte {
	if !httpguts.ValidHeaderFieldName(name) || isHopByHop(http.CanonicalHeaderKey(name)) {
		return block
	}
	for _, value := range values {
		if httpguts.ValidHeaderFieldValue(value) {
			block = appendField(block, name, textproto.TrimString(value))
		}
	}
	return block
}

func appendField[Text string | []byte](block []byte, name string, value Text) []byte {
	block = append(appendLength(append(block, literalField), len(name)), name...)
	lower := block[len(block)-len(name):]
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c - 'A' + 'a'
		}
	}
	return append(appendLength(block, len(value)), value...)
}

// appendLength writes an integer with a prefix of 7 bits.
func appendLength(block []byte, length int) []byte {
	const full = 1<<7 - 1
	if length < full {
		return append(block, byte(length))
	}
	return binary.AppendUvarint(append(block, full), uint64(length-full))
}
