package lint

import (
	"net/url"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/proto/value"
)

func object(name string, v value.Value) *value.Map { return value.NewMap(1).Set(name, v) }

// SARIF gives the findings as a SARIF 2.1.0 log.
func SARIF(findings []Finding) string {
	rules := value.List{}
	results := value.List{}
	for _, rule := range Rules() {
		rules = append(rules,
			object("id", value.Text(rule.ID)).Set("shortDescription", object("text", value.Text(rule.Summary))))
	}
	for _, f := range findings {
		uri := url.URL{Path: f.File}
		if filepath.IsAbs(f.File) {
			uri.Scheme = "file"
		}
		level := value.Text("warning")
		if f.Rule == compileError.ID {
			level = "error"
		}
		place := object("artifactLocation", object("uri", value.Text(uri.String()))).
			Set("region", object("startLine", value.Int(max(1, f.Line))).
				Set("startColumn", value.Int(max(1, f.Column))))
		results = append(results, object("ruleId", value.Text(f.Rule)).Set("level", level).
			Set("message", object("text", value.Text(f.Message+". Cure: "+f.Cure))).
			Set("locations", value.List{object("physicalLocation", place)}))
	}
	driver := object("name", value.Text("muster")).Set("version", value.Text(release.Version)).Set("rules", rules)
	log := object("$schema",
		value.Text("https://json.schemastore.org/sarif-2.1.0.json")).Set("version", value.Text("2.1.0")).
		Set("runs", value.List{object("tool", object("driver", driver)).Set("results", results)})
	return string(value.JSONFormat{Multiline: true, Indent: "  "}.Append(nil, log)) + "\n"
}
