package jmespath

import (
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

// The results of queries are compared with Ansible's in ../testdata/query.cases.
func FuzzSearch(f *testing.F) {
	for _, seed := range []string{"z[?a > `0`].{b: a}[]", "sort_by(z, &a)[::-1] | [0]", "*.[length(@), 'x']", "[*", "z[1:"} {
		f.Add(seed)
	}
	const document = `{"z": [{"a": 2}, {"a": 1.5}], "y": "text"}`
	f.Fuzz(func(t *testing.T, expression string) {
		data, _ := value.ParseJSON([]byte(document))
		if found, err := Search(expression, data); err == nil && found == nil {
			t.Errorf("%s gave neither a result nor an error", expression)
		}
		if after := string(value.JSONFormat{}.Append(nil, data)); after != document {
			t.Errorf("%s changed the data to %s", expression, after)
		}
	})
}
