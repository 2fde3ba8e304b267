package templates

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// The kinds of question.
const (
	TextQuestion    = "text"
	IntegerQuestion = "integer"
	ChoiceQuestion  = "choice"
	BooleanQuestion = "boolean"
	SecretQuestion  = "secret"
)

const longestAnswer = 16 << 10

func checkSurvey(survey []*apiv1.Question) error {
	seen := map[string]bool{}
	for i, q := range survey {
		if err := checkQuestion(q); err != nil {
			return fmt.Errorf("question %d: %w", i+1, err)
		} else if seen[q.GetVariable()] {
			return fmt.Errorf("two questions set %s", q.GetVariable())
		}
		seen[q.GetVariable()] = true
	}
	return nil
}

func checkQuestion(q *apiv1.Question) error {
	kind := q.GetKind()
	err := cmp.Or(checkVariableName(q.GetVariable()),
		oneOf("the kind", kind, TextQuestion, IntegerQuestion, ChoiceQuestion, BooleanQuestion, SecretQuestion))
	if err != nil {
		return err
	}
	typed := kind == TextQuestion || kind == SecretQuestion
	switch _, err := regexp.Compile(q.GetPattern()); {
	case err != nil:
		return err
	case (kind == ChoiceQuestion) != (len(q.GetChoices()) > 0) || slices.Contains(q.GetChoices(), ""):
		return errors.New("a choice needs choices that are not empty, and no other kind has any")
	case q.GetPattern() != "" && !typed:
		return errors.New("only a text or a secret has a pattern")
	case (q.Min != nil || q.Max != nil) && !typed && kind != IntegerQuestion:
		return errors.New("only an integer, a text or a secret has a min or a max")
	case q.Min != nil && q.Max != nil && q.GetMin() > q.GetMax():
		return errors.New("its min is above its max")
	case q.GetDefault() == "":
		return nil
	case kind == SecretQuestion:
		return errors.New("a secret has no default; keep that in a variable group, under the same name")
	}
	if _, err := read(q, q.GetDefault()); err != nil {
		return fmt.Errorf("the default %w", err)
	}
	return nil
}

// read turns an answer into data. Its error follows the question's name, and never quotes the answer.
func read(q *apiv1.Question, text string) (value.Value, error) {
	if len(text) > longestAnswer || strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("must be text of at most %d KiB", longestAnswer>>10)
	}
	switch q.GetKind() {
	case IntegerQuestion:
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return nil, errors.New("must be a whole number")
		}
		return value.Int(number), within(q, number, "be %s %d")
	case BooleanQuestion:
		if truth, ok := value.Convert(value.Text(text), value.TypeBool); ok {
			return truth, nil
		}
		return nil, errors.New("must be true or false")
	case ChoiceQuestion:
		if !slices.Contains(q.GetChoices(), text) {
			return nil, fmt.Errorf("must be one of %s", strings.Join(q.GetChoices(), ", "))
		}
	}
	if q.GetPattern() != "" {
		pattern, err := regexp.Compile(q.GetPattern())
		if err != nil {
			return nil, err
		}
		pattern.Longest()
		if pattern.FindString(text) != text {
			return nil, fmt.Errorf("must match %s", q.GetPattern())
		}
	}
	return value.Text(text), within(q, int64(utf8.RuneCountInString(text)), "have %s %d characters")
}

func within(q *apiv1.Question, number int64, rule string) error {
	switch {
	case q.Min != nil && number < q.GetMin():
		return fmt.Errorf("must "+rule, "at least", q.GetMin())
	case q.Max != nil && number > q.GetMax():
		return fmt.Errorf("must "+rule, "at most", q.GetMax())
	}
	return nil
}

// faults are all that is wrong with a set of answers.
type faults []*errdetails.BadRequest_FieldViolation

func (f faults) Error() string {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = fault.GetField() + " " + fault.GetDescription()
	}
	return strings.Join(lines, "; ")
}

// GRPCStatus lets a form show each fault beside its question.
func (f faults) GRPCStatus() *status.Status {
	plain := status.New(codes.InvalidArgument, f.Error())
	detailed, _ := plain.WithDetails(&errdetails.BadRequest{FieldViolations: f})
	return cmp.Or(detailed, plain)
}

// TrimSecret drops the line ending that comes along when a secret of one line is pasted.
func TrimSecret(text string) string {
	if line := strings.TrimRight(text, "\r\n"); !strings.Contains(line, "\n") {
		return line
	}
	return text
}

// answer holds answers against a survey. An empty one counts as none, and a
// question with neither an answer nor a default sets no variable.
func answer(survey []*apiv1.Question, given map[string]string) (answers *value.Map, wrong faults) {
	fault := func(variable, description string) {
		wrong = append(wrong, &errdetails.BadRequest_FieldViolation{Field: variable, Description: description})
	}
	answers = &value.Map{}
	var asked []string
	for _, q := range survey {
		name := q.GetVariable()
		asked = append(asked, name)
		text := given[name]
		if strings.TrimSpace(text) == "" {
			text = q.GetDefault()
		}
		if q.GetKind() == SecretQuestion {
			text = TrimSecret(text)
		}
		if strings.TrimSpace(text) == "" {
			if q.GetRequired() {
				fault(name, "needs an answer")
			}
		} else if v, err := read(q, text); err != nil {
			fault(name, err.Error())
		} else {
			answers.Set(name, v)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(asked, name) {
			name = fmt.Sprintf("%.40s", name)
			fault(name, "is not a question of this template"+didYouMean(name, asked))
			break
		}
	}
	return answers, wrong
}
