package placement

import (
	"math"
	"strconv"
	"strings"
)

// Share is a number of hosts, or a percentage of them.
type Share struct {
	Number     float64
	Percentage bool
}

// ParseShare reads text such as 5 or 25%, and reports whether it is one.
func ParseShare(text string) (Share, bool) {
	digits, percentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	fits := percentage && number <= 100 || !percentage && number <= math.MaxInt32 && number == math.Trunc(number)
	return Share{number, percentage}, err == nil && number >= 0 && fits
}

// Of rounds down.
func (s Share) Of(total int) int {
	if s.Percentage {
		return int(s.Number * float64(total) / 100)
	}
	return int(s.Number)
}
