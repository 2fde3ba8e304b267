package executor

import (
	"crypto/sha256"
	"os"

	"github.com/musterfleet/muster/executor/modules/bridge"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// passLoginPath has a call that becomes another user look for Python along this process's PATH,
// so that a host has the same Python with become and without.
func passLoginPath(request *executorv1.Call) {
	withPath := func(search *value.Map) *value.Map {
		return search.Clone().Set("path", value.Text(os.Getenv("PATH")))
	}
	switch {
	case request.GetModule() == bridge.Name:
		args := value.MapFromProto(request.GetArguments())
		request.Arguments = value.MapToProto(args.Set("discovery", withPath(args.Map("discovery"))))
	case request.GetModule() == "setup" && request.GetContent() != nil:
		parsed, _ := value.ParseJSON(request.GetContent().GetInline()) // What is no search becomes the usual one.
		search, _ := parsed.(*value.Map)
		data := value.JSONFormat{}.Append(nil, withPath(search))
		sum := sha256.Sum256(data)
		request.Content = &executorv1.Content{Sha256: sum[:], Size: uint64(len(data)), Inline: data}
	}
}
