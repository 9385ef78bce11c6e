package remote

import (
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestAURLIsTakenApart(t *testing.T) {
	got, err := ParseURL(" DB://a%40b:p@ss:%2F@one,[::1]:2,[::2]/some/path?x=1+2%26&&timeout=2s\n", "db")
	want := URL{
		User: "a@b", Password: "p@ss:/", Hosts: []string{"one", "[::1]:2", "[::2]"}, Path: "some/path",
		Options: url.Values{"x": {"1+2&"}}, Timeout: 2 * time.Second,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAMalformedURLIsRefusedWithoutItsText(t *testing.T) {
	for text, want := range map[string]string{
		"other://u:secret@h":                       "db://",
		"host=h password=secret":                   "db://",
		"db://u:secret/secret@h/d":                 "%2F",
		"db://u:123/secret@h/d":                    "%2F",
		"db://u:123?secret=secret@h/d":             "%3F",
		"db://u:secret#secret@h/d":                 "%23",
		"db://u:secret%zz@h/d":                     "%25",
		"db://u:secret":                            "HOST[:PORT]",
		"db://u:secret@h:65536":                    "HOST[:PORT]",
		"db://u:secret@h,,i":                       "HOST[:PORT]",
		"db://u:secret@::1":                        "brackets",
		"db://h?password=a&secret":                 "NAME=VALUE",
		"db://h?password_file=secret":              "no such file",
		"db://u:secret@h?password_file=/dev/null":  "keep one",
		"db://u@h?password_file=/dev/null&secret=": "first line",
		"db://h?timeout=secret":                    "5s",
	} {
		if _, err := ParseURL(text, "db"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want a mention of %s", text, err, want)
		}
	}
}

func TestAPasswordFileIsReadAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	for _, text := range []string{"a #b ", "a #b \n", "\ufeffa #b \r\n\r\n"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ParseURL("db://u@h?password_file="+url.PathEscape(path), "db"); err != nil || got.Password != "a #b " {
			t.Errorf("%q: got %q, %v", text, got.Password, err)
		}
	}
}

// However a password is mistyped into a URL, it either is refused or ends up nowhere but in Password.
func FuzzPasswordInURL(f *testing.F) {
	for _, seed := range []string{"", "/", "@", "1/", "1?a=", "%", "%41", ",", "@h/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		u, err := ParseURL("db://user:"+middle+"secret@host/name", "db")
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Fatal(err)
		}
		if u.Password = ""; err == nil && !reflect.DeepEqual(u, URL{"user", "", []string{"host"}, "name", url.Values{}, defaultTimeout}) {
			t.Fatalf("got %+v", u)
		}
	})
}
