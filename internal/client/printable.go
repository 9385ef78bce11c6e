package client

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes what a terminal would obey instead of show. Whatever a server has sent may hold that.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
