package python

import (
	"fmt"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
)

// Strftime formats t. Without zoned, %z and %Z give nothing.
func Strftime(format string, t time.Time, zoned bool) string {
	changes := []string{"%%", "%%", "%f", fmt.Sprintf("%06d", t.Nanosecond()/1000)}
	if !zoned {
		changes = append(changes, "%z", "", "%Z", "")
	}
	return strftime.Format(strings.NewReplacer(changes...).Replace(format), t)
}

// Strptime reads text in a format, and says whether that had an offset from UTC.
func Strptime(format, text string) (t time.Time, zoned bool, err error) {
	// Go reads a fraction after the seconds by itself.
	layout := strings.NewReplacer("%%", "%%", "%S.%f", "%S", "%S,%f", "%S").Replace(format)
	t, err = strftime.Parse(layout, text)
	if err != nil {
		t, err = strftime.Parse(strings.ReplaceAll(layout, "%z", "%:z"), text)
		if err != nil {
			return t, false, fmt.Errorf("time data '%s' does not match format '%s'", text, format)
		}
	}
	if t.Year() == 0 {
		t = t.AddDate(1900, 0, 0)
	}
	return t, strings.Contains(format, "%z"), nil
}
