package jmespath

import "github.com/musterfleet/muster/proto/value"

// How tightly operators bind, as the specification orders them.
const (
	pipePower = iota + 1
	orPower
	andPower
	comparePower
	flattenPower
	starPower
	filterPower
	dotPower
	notPower
	bracketPower
)

func power(kind string) int {
	return map[string]int{
		"|": pipePower, "||": orPower, "&&": andPower, "[]": flattenPower, "[?": filterPower, ".": dotPower,
		"[":  bracketPower,
		"==": comparePower, "!=": comparePower, "<": comparePower, "<=": comparePower, ">": comparePower,
		">=": comparePower,
	}[kind]
}

type parser struct{ tokens []token }

func (p *parser) at(kind string) bool { return p.tokens[0].kind == kind }

func (p *parser) take() token {
	t := p.tokens[0]
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) skip(kind string) bool { return p.at(kind) && p.take().kind == kind }

func (p *parser) expect(kind string) value.Value {
	if !p.at(kind) {
		fail("expected %s in the expression, got %s", kind, p.tokens[0].kind)
	}
	return p.take().value
}

func (p *parser) expression(above int) query {
	q := p.prefix()
	for power(p.tokens[0].kind) > above {
		q = p.infix(q)
	}
	return q
}

func current(v value.Value) value.Value { return v }

func pipe(first, second query) query {
	return func(v value.Value) value.Value { return second(first(v)) }
}

func (p *parser) prefix() query {
	if p.at("[]") || p.at("[?") ||
		p.at("[") &&
			(p.tokens[1].kind == number || p.tokens[1].kind == ":" ||
				p.tokens[1].kind == "*" && p.tokens[2].kind == "]") {
		return p.infix(current)
	}
	switch t := p.take(); t.kind {
	case name:
		if p.skip("(") {
			return function(value.String(t.value), p.list(")"))
		}
		return func(v value.Value) value.Value {
			m, _ := v.(*value.Map)
			if field, found := m.Lookup(t.value); found {
				return use(field)
			}
			return value.Null{}
		}
	case constant:
		return func(value.Value) value.Value { return t.value }
	case "@":
		return current
	case "*":
		return pipe(valuesOf, p.projection(starPower))
	case "!":
		return pipe(p.expression(notPower), func(v value.Value) value.Value { return value.Bool(!truthy(v)) })
	case "&":
		q := p.expression(0)
		return func(value.Value) value.Value { return q }
	case "(":
		q := p.expression(0)
		p.expect(")")
		return q
	case "[":
		return selectList(p.list("]"))
	case "{":
		return p.selectMap()
	default:
		fail("unexpected %s in the expression", t.kind)
		return nil
	}
}

func (p *parser) infix(left query) query {
	switch kind := p.take().kind; kind {
	case ".":
		return pipe(left, p.afterDot(dotPower))
	case "|":
		return pipe(left, p.expression(pipePower))
	case "[]":
		return pipe(pipe(left, flatten), p.projection(flattenPower))
	case "[?":
		condition := p.expression(0)
		p.expect("]")
		return pipe(pipe(left, keep(condition)), p.projection(filterPower))
	case "[":
		return pipe(left, p.brackets())
	case "||", "&&":
		right := p.expression(power(kind))
		return func(v value.Value) value.Value {
			if first := left(v); truthy(first) == (kind == "||") {
				return first
			}
			return right(v)
		}
	default:
		right := p.expression(comparePower)
		return func(v value.Value) value.Value { return compare(kind, left(v), right(v)) }
	}
}

func (p *parser) afterDot(above int) query {
	switch {
	case p.skip("["):
		return selectList(p.list("]"))
	case p.skip("{"):
		return p.selectMap()
	case !p.at(name) && !p.at("*"):
		p.expect(name)
	}
	return p.expression(above)
}

// projection applies what follows to each item of a list.
func (p *parser) projection(above int) query {
	each := query(current)
	if p.skip(".") {
		each = p.afterDot(above)
	} else if p.at("[") || p.at("[?") {
		each = p.expression(above)
	}
	return onList(func(out value.List, item value.Value) value.List {
		item = each(item)
		if value.IsNull(item) {
			return out
		}
		return append(out, item)
	})
}

func (p *parser) brackets() query {
	if p.skip("*") {
		p.expect("]")
		return p.projection(starPower)
	}
	var bounds [3]value.Value
	colons := 0
	for !p.skip("]") {
		if colons < 2 && p.skip(":") {
			colons++
		} else {
			bounds[colons] = p.expect(number)
		}
	}
	if colons > 0 {
		return pipe(slice(bounds), p.projection(starPower))
	}
	index, _ := bounds[0].(value.Int)
	return func(v value.Value) value.Value {
		list, _ := v.(value.List)
		if size := value.Int(len(list)); index >= -size && index < size {
			return list[(index+size)%size]
		}
		return value.Null{}
	}
}

func (p *parser) list(closing string) (items []query) {
	for !p.skip(closing) {
		if items != nil {
			p.expect(",")
		}
		items = append(items, p.expression(0))
	}
	return items
}

func (p *parser) selectMap() query {
	var keys value.List
	var fields []query
	for more := true; more; more = p.skip(",") {
		keys = append(keys, p.expect(name))
		p.expect(":")
		fields = append(fields, p.expression(0))
	}
	p.expect("}")
	return pipe(selectList(fields), func(v value.Value) value.Value {
		list, ok := v.(value.List)
		if !ok {
			return v
		}
		m := value.NewMap(len(list))
		for i, item := range list {
			m.Put(keys[i], item)
		}
		return m
	})
}
