package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/wildcard"
	"github.com/musterfleet/muster/proto/charset"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

// findFilter is the conditions of a find.
type findFilter struct {
	findArgs
	included, excluded func(name string) (bool, error)
	contains           *pyregex.Regexp
	age, size          int64
	now                time.Time
}

func newFindFilter(args findArgs) (f *findFilter, err error) {
	if args.Limit != nil && *args.Limit <= 0 {
		return nil, fmt.Errorf("limit cannot be %d (use None for unlimited)", *args.Limit)
	}
	f = &findFilter{findArgs: args, now: time.Now()}
	var faults [5]error
	f.included, faults[0] = args.nameTest(args.Patterns)
	f.excluded, faults[1] = args.nameTest(args.Excludes)
	f.age, faults[2] = parseAmount("age", args.Age, "smhdw", []int64{1, 60, 3600, 86400, 7 * 86400})
	f.size, faults[3] = parseAmount("size", args.Size, "bkmgt", []int64{1, 1 << 10, 1 << 20, 1 << 30, 1 << 40})
	if args.Contains != nil {
		f.contains, faults[4] = pyregex.Compile(*args.Contains, 0)
	}
	return f, errors.Join(faults[:]...)
}

func (a findArgs) nameTest(patterns []string) (func(string) (bool, error), error) {
	if !a.UseRegex {
		compiled, err := wildcard.Compile("", patterns, "")
		return func(name string) (bool, error) { return compiled.MatchString(name), nil }, err
	}
	compiled := make([]*pyregex.Regexp, len(patterns))
	for i, pattern := range patterns {
		var err error
		compiled[i], err = pyregex.Compile(pattern, 0)
		if err != nil {
			return nil, err
		}
	}
	return func(name string) (bool, error) {
		for _, pattern := range compiled {
			if match, err := pattern.Match(name); match != nil || err != nil {
				return match != nil, err
			}
		}
		return false, nil
	}, nil
}

func parseAmount(name, text, units string, factors []int64) (int64, error) {
	if text == "" {
		return 0, nil
	}
	digits := text
	factor := int64(1)
	if unit := strings.Index(units, strings.ToLower(text[len(text)-1:])); unit >= 0 {
		digits = text[:len(text)-1]
		factor = factors[unit]
	}
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || number*factor/factor != number {
		return 0, fmt.Errorf("failed to process %s: %q is not a whole number with one of the units %s", name, text,
			strings.Join(strings.Split(units, ""), ", "))
	}
	return number * factor, nil
}

// reaches reads a negative bound as "at most".
func reaches(amount float64, bound int64) bool {
	if bound < 0 {
		return amount <= float64(-bound)
	}
	return amount >= float64(bound)
}

func isRegular(info fsattr.Info) bool { return info.Is(syscall.S_IFREG) }

func (f *findFilter) accepts(ctx context.Context, name string, info fsattr.Info) (bool, error) {
	format := map[string]int{"file": syscall.S_IFREG, "directory": syscall.S_IFDIR, "link": syscall.S_IFLNK}[f.FileType]
	stamp := info.Mtim
	switch f.AgeStamp {
	case "atime":
		stamp = info.Atim
	case "ctime":
		stamp = info.Ctim
	}
	mode := f.Mode.Apply(0, false)
	if slices.Contains([]bool{
		f.Hidden || name[0] != '.',
		f.FileType == "any" || info.Is(format),
		f.Age == "" || reaches(f.now.Sub(time.Unix(stamp.Unix())).Seconds(), f.age),
		!isRegular(info) || reaches(float64(info.Size), f.size),
		!f.Mode.Given() || info.Perm() == mode || !f.ExactMode && info.Perm()&mode != 0,
	}, false) {
		return false, nil
	}
	if included, err := f.included(name); err != nil || !included && len(f.Patterns) > 0 {
		return false, err
	}
	if excluded, err := f.excluded(name); err != nil || excluded {
		return false, err
	}
	if f.contains == nil || f.FileType != "file" {
		return true, nil
	}
	return f.holdsMatch(ctx, info)
}

// undecodable says why a file cannot be read as text. It counts against the whole path that is being searched.
type undecodable string

func (u undecodable) Error() string { return string(u) }

func (f *findFilter) badText(info fsattr.Info) error {
	const format = "Failed to read the file %s due to an encoding error. current encoding: %s"
	return undecodable(fmt.Sprintf(format, info.Path, f.Encoding))
}

func (f *findFilter) holdsMatch(ctx context.Context, info fsattr.Info) (bool, error) {
	set, err := charset.Find(f.Encoding)
	if err != nil {
		return false, undecodable("unknown encoding: " + f.Encoding)
	}
	if f.ReadWholeFile {
		text, err := readText(ctx, info, f.Encoding)
		if err != nil {
			return false, err
		}
		if !utf8.ValidString(text) {
			return false, f.badText(info)
		}
		return matches(ctx, f.contains, withLF(strings.TrimPrefix(text, byteOrderMark)))
	}
	file, err := info.Open(os.O_RDONLY)
	if err != nil {
		return false, err
	}
	defer file.Close()
	lines := bufio.NewScanner(set.NewDecoder().Reader(file))
	lines.Buffer(nil, maxWholeFile)
	for ctx.Err() == nil && lines.Scan() {
		if !utf8.Valid(lines.Bytes()) {
			return false, f.badText(info)
		}
		match, err := f.contains.Match(strings.TrimPrefix(lines.Text(), byteOrderMark) + "\n")
		if match != nil || err != nil {
			return match != nil, err
		}
	}
	if err := lines.Err(); err != nil {
		return false, fmt.Errorf("%s: %w", info.Path, err)
	}
	return false, nil
}
