package conformance

import (
	"path/filepath"

	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	"github.com/musterfleet/muster/proto/value"
)

// standIn answers as a run would on whose node every module succeeds and changes nothing.
func (t *trial) standIn(request *pluginv1.Request) *pluginv1.Answer {
	answer := &pluginv1.Answer{Id: request.GetId()}
	switch of := request.GetOf().(type) {
	case *pluginv1.Request_Variable, *pluginv1.Request_Render:
		answer.Value = value.ToProto(value.Text(sampleText))
	case *pluginv1.Request_FindFile:
		answer.Value = value.ToProto(value.Text(filepath.Join(t.tempDir, sampleText)))
	case *pluginv1.Request_ReadFile:
		answer.Value = value.ToProto(value.Bytes(sampleText))
	case *pluginv1.Request_TempDir:
		answer.Value = value.ToProto(value.Text(t.tempDir))
	case *pluginv1.Request_Run:
		answer.Result = &pluginv1.Result{}
	case *pluginv1.Request_Log:
		t.meter.Count(len(of.Log.GetMessage()), 1)
	case *pluginv1.Request_Secret:
	default:
		return refusal(request)
	}
	return answer
}

func refusal(request *pluginv1.Request) *pluginv1.Answer {
	return &pluginv1.Answer{Id: request.GetId(), Error: []byte("the check refuses this request")}
}
