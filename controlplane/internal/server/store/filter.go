package store

import (
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Filter gathers the conditions of a query that has only those which were asked for, so that indexes serve it.
type Filter struct {
	conditions []string
	arguments  []any
}

// Parameter returns what stands for a value in the query's text.
func (f *Filter) Parameter(argument any) string {
	f.arguments = append(f.arguments, argument)
	return "$" + strconv.Itoa(len(f.arguments))
}

// Add adds a condition. Whatever a user has typed must come in through [Filter.Parameter].
func (f *Filter) Add(condition string) { f.conditions = append(f.conditions, "("+condition+")") }

// Period keeps the rows whose column is a time from since on, and before until. Either may be nil.
func (f *Filter) Period(column string, since, until *timestamppb.Timestamp) error {
	switch {
	case since != nil && !since.IsValid(), until != nil && !until.IsValid():
		return errors.New("a time must lie in the years 1 to 9999")
	case since != nil && until != nil && !since.AsTime().Before(until.AsTime()):
		return errors.New("the period must end after it begins; swap the two dates")
	}
	if since != nil {
		f.Add(column + " >= " + f.Parameter(since.AsTime().UnixMilli()))
	}
	if until != nil {
		f.Add(column + " < " + f.Parameter(until.AsTime().UnixMilli()))
	}
	return nil
}

// Where is the clause that has all the conditions. There must be one at least.
func (f *Filter) Where() string { return "WHERE " + strings.Join(f.conditions, " AND ") }

// Arguments are the values of the parameters.
func (f *Filter) Arguments() []any { return f.arguments }
