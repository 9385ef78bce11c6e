package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/bytesize"
)

func addRetentionFlags(command *cobra.Command, config *keelson.Config) {
	flags := command.Flags()
	flags.Func("history-age", "how long, such as 12h or 30d, each resource keeps its past; the default `age` is 7d, and 6h on etcd",
		func(text string) (err error) {
			config.History.Age, err = parseAge(text)
			return err
		})
	flags.Func("history-size", "the most past, before compression, of each resource in a workspace; the default `size` is 4Gi, "+
		"and 32Mi on etcd and in memory",
		func(text string) (err error) {
			config.History.Bytes, err = parseHistorySize(text)
			return err
		})
	flags.Func("history-for",
		"`RESOURCE=AGE[,SIZE]` sets those for one resource; events and leases.coordination.k8s.io have 10m; may be repeated",
		func(text string) error {
			name, retention, err := parseHistoryFor(text)
			if _, repeated := config.HistoryFor[name]; err == nil && repeated {
				err = fmt.Errorf("%s is named twice; give its age and size together, as in %[1]s=30d,1Gi", name)
			}
			if config.HistoryFor == nil {
				config.HistoryFor = map[string]keelson.Retention{}
			}
			config.HistoryFor[name] = retention
			return err
		})
}

func parseHistoryFor(text string) (name string, retention keelson.Retention, err error) {
	name, limits, _ := strings.Cut(text, "=")
	age, size, _ := strings.Cut(limits, ",")
	if name = strings.TrimSpace(name); name == "" || age+size == "" {
		return name, retention, errors.New("give a resource with an age, a size or both, as in secrets=1d, pods=,1Gi or events=1h,64Mi")
	}
	if age != "" {
		retention.Age, err = parseAge(age)
	}
	if size != "" && err == nil {
		retention.Bytes, err = parseHistorySize(size)
	}
	return name, retention, err
}

// parseAge reads a duration that may begin with days. To a keelson.Retention 0 is the default, so it gives 1 for that.
func parseAge(text string) (time.Duration, error) {
	const day, mostDays = 24 * time.Hour, 100 * 366
	var days uint64
	var err error
	rest := strings.TrimSpace(text)
	if number, after, found := strings.Cut(rest, "d"); found {
		days, err = strconv.ParseUint(number, 10, 64)
		if rest = after; rest == "" {
			rest = "0"
		}
	}
	age, restErr := time.ParseDuration(rest)
	if err != nil || restErr != nil || age < 0 || days > mostDays || age > mostDays*day {
		return 0, errors.New("give an age of at most 100 years, such as 10m, 12h or 30d, or 0 to keep nothing")
	}
	return max(time.Duration(days)*day+age, 1), nil
}

func parseHistorySize(text string) (int64, error) {
	if size, err := bytesize.Parse(text); err == nil {
		return max(size, 1), nil
	}
	return 0, errors.New("give a size such as 500Mi or 4Gi, or 0 to keep nothing")
}
