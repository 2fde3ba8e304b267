// Package syntax parses the Jinja template language into trees. Places are
// byte offsets into the text that was parsed.
package syntax

import "github.com/musterfleet/muster/proto/value"

// Op is what an [Expr] does.
type Op uint8

// The expressions, with the fields that each uses.
const (
	Const      Op = iota // Value
	Name                 // Name
	List                 // [Args]
	Tuple                // (Args)
	Dict                 // {Args}, keys and values in turn
	Attr                 // X.Name, with Name as text in Value
	Item                 // X[Y]
	Slice                // X[Args], three of them, nil where left out
	Call                 // X(Args)
	Filter               // X | Name(Args); X is nil when a block supplies the operand
	Test                 // X is Name(Args)
	Keyword              // Name=X, among arguments or parameters
	Spread               // *X, among arguments
	SpreadMap            // **X, among arguments
	Not                  // not X
	Sign                 // Name X
	Arithmetic           // X Name Y
	Concat               // Args, joined by ~
	Compare              // X, then each of Args: a Keyword whose Name is the operator
	And                  // X and Y
	Or                   // X or Y
	Choice               // X if Y else Args[0], which may be absent
	Splice               // {{ X }} inside a bare expression
	Embedded             // a string literal that holds a template, which is in Value as text
)

// Expr is an expression.
type Expr struct {
	Op Op
	// At is where errors point. Start and End enclose the whole expression.
	At, Start, End int
	Name           string
	Value          value.Value
	X, Y           *Expr
	Args           []*Expr
	// Body is the parsed template of an Embedded expression.
	Body   []*Stmt
	height int
}

// Tag is what a [Stmt] does.
type Tag uint8

// The statements, with the fields that each uses.
const (
	Text        Tag = iota // Text
	Print                  // {{ X }}
	If                     // if X: Body, Else
	For                    // for Target in X if Condition: Body, Else
	Set                    // set Target = X
	SetBlock               // set Target | X: Body
	With                   // with: Else holds the assignments, Body
	FilterBlock            // filter X: Body
	Macro                  // macro Text(Params): Body
	CallBlock              // call(Params) X: Body
	Block                  // block Text: Body
	Extends                // extends X
	Include                // include X
	Import                 // import X as Text
	FromImport             // from X import Params: each a Keyword from its new Name to the Name in X
	Autoescape             // autoescape X: Body
	Do                     // do X
	Break
	Continue
)

// Stmt is a statement.
type Stmt struct {
	Tag                  Tag
	At                   int
	Text                 string
	Target, X, Condition *Expr
	Params               []*Expr
	Body, Else           []*Stmt

	Recursive, Scoped, Required, IgnoreMissing, WithContext bool
	// TakesRest and TakesOptions say that a macro reads varargs and kwargs.
	TakesRest, TakesOptions bool
}

// Tree is a parsed template.
type Tree struct {
	Body   []*Stmt
	Blocks []*Stmt
	// Mutates says that rendering may change a list or a map in place.
	Mutates bool
	// WritesYAML says that it uses to_yaml or to_nice_yaml.
	WritesYAML bool
}

// Error is a syntax error.
type Error struct {
	At            int
	Message, Hint string
}

func (e *Error) Error() string { return e.Message }

// Options say how a template is written. No field may be left empty.
type Options struct {
	VariableStart, VariableEnd, BlockStart, BlockEnd, CommentStart, CommentEnd, Newline string
	// LineStatement and LineComment are prefixes, and empty unless a header sets them.
	LineStatement, LineComment string
	TrimBlocks, LstripBlocks   bool
}

// Dialect is where a template comes from, which decides small things in Ansible.
type Dialect uint8

// The dialects.
const (
	File Dialect = iota
	// Inline is a YAML string: between {{ and }}, a backslash in a literal is just a backslash.
	Inline
	// Bare is an expression without braces around it, such as a conditional.
	Bare
)

// Mutator reports whether a method changes its list or map in place.
func Mutator(method string) bool {
	switch method {
	case "append", "extend", "insert", "remove", "pop", "popitem", "clear", "sort", "reverse",
		"update", "setdefault", "__setitem__", "__delitem__":
		return true
	}
	return false
}

// IsLookup reports whether a function runs a lookup.
func IsLookup(function *Expr) bool {
	return function.Op == Name && (function.Name == "lookup" || function.Name == "query" || function.Name == "q")
}
