package actions

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

type uriArgs struct {
	Src        string      `arg:"src"`
	RemoteSrc  bool        `arg:"remote_src"`
	Body       value.Value `arg:"body"`
	BodyFormat string      `arg:"body_format"`
	Rest       *value.Map  `arg:",rest"`
}

func uriEntry() catalog.Entry {
	e := actionWithModule("uri", uri)
	e.Detachable = true
	return e
}

// uri sends along the files of the control plane that the request is to carry.
func uri(
	ctx context.Context, engine Engine, invocation action.Invocation, args uriArgs,
) (result action.Result, err error) {
	call := invocation.Args
	content := (*action.Content)(nil)
	switch form, isForm := args.Body.(*value.Map); {
	case args.RemoteSrc:
	case args.Src != "":
		content, err = findContent(ctx, engine, args.Src, true)
	case isForm && args.BodyFormat == "form-multipart":
		form, err = withFiles(ctx, engine, form)
		call = call.Clone().Set("body", form)
	}
	if err != nil {
		return result, fmt.Errorf("%w; for a file on the node, set remote_src", err)
	}
	return forward(ctx, engine, "uri", call, content)
}

func withFiles(ctx context.Context, engine Engine, form *value.Map) (*value.Map, error) {
	filled := form.Clone()
	for name, v := range form.All() {
		part, _ := v.(*value.Map)
		if part.Text("filename") == "" || part.Has("content") {
			continue
		}
		path, err := engine.FindFile(ctx, "files", part.Text("filename"))
		if err != nil {
			return nil, err
		}
		data, err := engine.ReadFile(ctx, path)
		if err != nil {
			return nil, err
		}
		filled.Set(name, part.Clone().Set("_file", value.Bytes(data)))
	}
	return filled, nil
}
