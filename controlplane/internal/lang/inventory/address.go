package inventory

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// maxRange bounds the hosts that one name with ranges stands for.
const maxRange = 100_000

// address is a host's name, and its port or zero.
type address struct {
	name string
	port int
}

// parseAddress reads name, name:port or [IPv6]:port. The name may hold ranges.
func parseAddress(text string) (address, error) {
	if strings.TrimSpace(text) == "" {
		return address{}, errors.New("the name of a host cannot be empty")
	}
	colon := strings.LastIndexByte(text, ':')
	if colon <= 0 || !isDigits(text[colon+1:]) {
		return address{name: text}, nil
	}
	name := text[:colon]
	inner, ok := strings.CutPrefix(name, "[")
	if ok && strings.HasSuffix(inner, "]") && strings.Count(inner, ":") != 1 && !isRange(inner[:len(inner)-1]) {
		name = inner[:len(inner)-1]
	} else if len(splitOutsideBrackets(text, func(r rune) bool { return r == ':' })) != 2 ||
		strings.Contains(text, "::") {
		return address{name: text}, nil
	}
	port, err := strconv.ParseUint(text[colon+1:], 10, 16)
	if err != nil {
		return address{}, fmt.Errorf("the port of %q is not from 0 to 65535", text)
	}
	return address{name, int(port)}, nil
}

func isRange(text string) bool {
	return !isIP(text) && strings.Contains(text, ":") && !strings.Contains(text, "[")
}

func isIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func splitOutsideBrackets(text string, separator func(rune) bool) []string {
	var parts []string
	start, inside := 0, false
	for i, r := range text {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case !inside && separator(r):
			if i > start {
				parts = append(parts, text[start:i])
			}
			start = i + len(string(r))
		}
	}
	if start < len(text) {
		parts = append(parts, text[start:])
	}
	return parts
}

// expandRanges returns the names that a name such as web[01:20:2].[a:c] stands for.
func expandRanges(pattern string) ([]string, error) {
	names := []string{""}
	for rest := pattern; ; {
		head, tail, found := strings.Cut(rest, "[")
		items := []string{""}
		if found {
			var bounds string
			bounds, rest, found = strings.Cut(tail, "]")
			if !found {
				return nil, fmt.Errorf("the range in %q has no closing bracket", pattern)
			}
			var err error
			items, err = rangeItems(bounds, maxRange/len(names))
			if err != nil {
				return nil, fmt.Errorf("the range in %q %w", pattern, err)
			}
		}
		longer := make([]string, 0, len(names)*len(items))
		for _, name := range names {
			for _, item := range items {
				longer = append(longer, name+head+item)
			}
		}
		names = longer
		if !found {
			return names, nil
		}
	}
}

func rangeItems(bounds string, most int) ([]string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	errShape := errors.New("must be [first:last] or [first:last:step], in numbers or in letters")
	errSize := fmt.Errorf("gives more than the limit of %d hosts", maxRange)
	parts := strings.Split(bounds, ":")
	if len(parts) == 2 {
		parts = append(parts, "1")
	}
	if len(parts) != 3 {
		return nil, errShape
	}
	from, to := parts[0], parts[1]
	if from == "" {
		from = "0"
	}
	step, err := strconv.Atoi(parts[2])
	if err != nil || step < 1 {
		return nil, errors.New("must have a step of 1 or more")
	}

	first := strings.Index(letters, from)
	last := strings.Index(letters, to)
	spell := func(n int) string { return letters[n : n+1] }
	if isDigits(from) && isDigits(to) {
		width := 0
		if len(from) > 1 && from[0] == '0' {
			width = len(from)
			if len(to) != width {
				return nil, errors.New("must have as many digits at its end as at its padded start")
			}
		}
		spell = func(n int) string { return fmt.Sprintf("%0*d", width, n) }
		// A number that is too large becomes the largest, which the checks below refuse.
		first, _ = strconv.Atoi(from)
		last, err = strconv.Atoi(to)
		if err != nil {
			return nil, errSize
		}
	} else if len(from) != 1 || len(to) != 1 || first < 0 || last < 0 {
		return nil, errShape
	}
	if first > last {
		return nil, errors.New("ends before it starts")
	}
	if (last-first)/step >= most {
		return nil, errSize
	}
	items := make([]string, (last-first)/step+1)
	for i := range items {
		items[i] = spell(first + i*step)
	}
	return items, nil
}
