// Package bytesize reads and writes amounts of bytes as people know them from Kubernetes.
package bytesize

import (
	"errors"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Most is the largest amount, which leaves room to add some.
const Most = 1 << 60

// Of returns the bytes of a quantity, or says why it is no amount of them.
func Of(amount resource.Quantity) (int64, error) {
	switch {
	case amount.Sign() < 0 || amount.CmpInt64(Most) > 0:
		return 0, errors.New("must be between 0 and 1Ei")
	case amount.CmpInt64(1<<10) < 0 && amount.CmpInt64(amount.Value()) != 0:
		return 0, errors.New("must be a whole number of bytes: m stands for thousandths, and Mi for mebibytes")
	}
	return amount.Value(), nil
}

// Parse reads a quantity such as "500Mi".
func Parse(text string) (int64, error) {
	// A long exponent would take long to work out.
	if text = strings.TrimSpace(text); len(text) <= 20 && !strings.ContainsAny(strings.TrimSuffix(text, "Ei"), "Ee") {
		if amount, err := resource.ParseQuantity(text); err == nil {
			return Of(amount)
		}
	}
	return 0, errors.New("give a size such as 500Mi or 4Gi")
}

// Format rounds to a tenth of the largest unit that fits: "512", "1.5Ki", "20Mi".
func Format(bytes int64) string {
	value, unit := float64(bytes), ""
	for _, next := range [...]string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if value < 1<<10 {
			break
		}
		value, unit = value/(1<<10), next
	}
	return strconv.FormatFloat(float64(int64(value*10+0.5))/10, 'f', -1, 64) + unit
}

// Flag is the value of a command's flag that takes a quantity of bytes.
type Flag int64

// Set implements pflag.Value.
func (f *Flag) Set(text string) error {
	bytes, err := Parse(text)
	*f = Flag(bytes)
	return err
}

// String implements pflag.Value.
func (f *Flag) String() string { return resource.NewQuantity(int64(*f), resource.BinarySI).String() }

// Type implements pflag.Value.
func (*Flag) Type() string { return "bytes" }
