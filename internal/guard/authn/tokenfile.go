package authn

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/configfile"
)

const tokenFileForm = `a line must be TOKEN,USER,UID or TOKEN,USER,UID,"GROUP,GROUP"`

// tokenFile is one edition of the token file.
type tokenFile struct{ users map[digest]user.Info }

// parseTokenFile reads CSV. It refuses what might be read as other than its author meant, since every
// misread line would be a way in.
func parseTokenFile(path string, text []byte) (*tokenFile, error) {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comment, reader.FieldsPerRecord, reader.TrimLeadingSpace = '#', -1, true
	file, lines := &tokenFile{users: map[digest]user.Info{}}, map[digest]int{}
	for {
		columns, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return file, nil
		}
		if malformed := (*csv.ParseError)(nil); errors.As(err, &malformed) {
			return nil, configfile.LineError(path, malformed.StartLine, "%w; %s", malformed.Err, tokenFileForm)
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		for i := range columns {
			columns[i] = strings.TrimSpace(columns[i])
		}
		if strings.Join(columns, "") == "" || strings.HasPrefix(columns[0], "#") {
			continue
		}
		if mistake := tokenLineMistake(columns); mistake != "" {
			return nil, configfile.LineError(path, line, "%s; %s", mistake, tokenFileForm)
		}
		sum := sha256.Sum256([]byte(columns[0]))
		if first, repeated := lines[sum]; repeated {
			return nil, configfile.LineError(path, line, "line %d has the same token; give each user their own", first)
		}
		var groups []string
		for group := range strings.SplitSeq(strings.Join(columns[3:], ""), ",") {
			if group = strings.TrimSpace(group); group != "" {
				groups = append(groups, group)
			}
		}
		lines[sum], file.users[sum] = line, &user.DefaultInfo{Name: columns[1], UID: columns[2], Groups: withStanding(columns[1], groups)}
	}
}

func tokenLineMistake(columns []string) string {
	switch token := columns[0]; {
	case len(columns) < 3 || strings.Count(token, ";") > 1:
		return "there are fewer than three columns with commas between them"
	case slices.ContainsFunc(columns[min(4, len(columns)):], func(column string) bool { return column != "" }):
		return "there are more than four columns, as when groups lack their quotes"
	case token == "" || columns[1] == "":
		return "the token or the user is empty"
	case strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }):
		return "the token has a space or a character outside ASCII"
	case strings.EqualFold(token, "token") || strings.EqualFold(columns[2], "uid"):
		return "this is a heading, which would let anyone sign in with its first word"
	case strings.ContainsAny(strings.Join(columns, ""), "\r\n"):
		return "a quote is not closed in its line"
	}
	return ""
}
