package lookups

import "strings"

// csvRows splits text as Python's csv module does. Only a quote that starts a field opens
// one, and what follows the closing quote belongs to the field.
func csvRows(text string, delimiter rune) (rows [][]string) {
	var row []string
	var field strings.Builder
	var previous rune
	fresh, quoted, closed := true, false, false
	endField := func() {
		row = append(row, field.String())
		field.Reset()
		fresh = true
	}
	for _, r := range text {
		justClosed := closed
		closed = false
		switch {
		case r == '"' && quoted:
			quoted, closed = false, true
		case r == '"' && justClosed: // A doubled quote.
			field.WriteRune(r)
			quoted = true
		case r == '"' && fresh:
			quoted, fresh = true, false
		case quoted:
			field.WriteRune(r)
		case r == delimiter:
			endField()
		case r == '\n' && previous == '\r':
		case r == '\n' || r == '\r':
			if !fresh || row != nil {
				endField()
			}
			rows, row = append(rows, row), nil
		default:
			field.WriteRune(r)
			fresh = false
		}
		previous = r
	}
	if !fresh || row != nil {
		endField()
		rows = append(rows, row)
	}
	return rows
}
