package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
)

type plugin struct {
	pluginv1.UnimplementedPluginServiceServer
}

func (plugin) Describe(context.Context, *pluginv1.DescribeRequest) (*pluginv1.Description, error) {
	path := &pluginv1.Field{Name: "path", Aliases: []string{"dest"}, Type: "str", Required: true}
	takesPath := &pluginv1.Schema{Fields: []*pluginv1.Field{path}}
	description := &pluginv1.Description{Name: "lab.plain", Offers: []*pluginv1.Offer{
		{Kind: pluginv1.OfferKind_OFFER_KIND_ACTION, Name: "ensure", Schema: takesPath},
		{Kind: pluginv1.OfferKind_OFFER_KIND_MODULE, Name: "touch", Schema: takesPath},
		{Kind: pluginv1.OfferKind_OFFER_KIND_TEST, Name: "blank"},
	}}
	if flawed("has no namespace") {
		description.Name = "plain"
	}
	if flawed("invents a type") {
		path.Type = "string"
	}
	return description, nil
}

type stream = pluginv1.PluginService_InvokeServer

func (plugin) Invoke(s stream) error {
	first, err := s.Recv()
	if err != nil {
		return err
	}
	var outcome *pluginv1.Outcome
	switch start := first.GetStart(); {
	case flawed("sends no Outcome"):
		return nil
	case flawed("dies in a call"):
		log.Fatal("out of cheese")
	case start.GetKind() == pluginv1.OfferKind_OFFER_KIND_ACTION && start.GetName() == "ensure":
		outcome, err = ensure(s, start)
	case start.GetKind() == pluginv1.OfferKind_OFFER_KIND_TEST && start.GetName() == "blank":
		outcome = blank(s, start)
	case flawed("answers with a status"):
		return errors.New("unknown")
	default:
		err = fmt.Errorf("there is no %s", start.GetName())
	}
	if err != nil {
		outcome = &pluginv1.Outcome{Error: []byte(err.Error())}
	}
	return s.Send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_Outcome{Outcome: outcome}})
}

func pathIn(arguments *valuev1.Map) (path string, _ error) {
	for _, entry := range arguments.GetEntries() {
		if entry.GetName() == "path" || entry.GetName() == "dest" && !flawed("forgets aliases") {
			path = string(entry.GetValue().GetText())
		} else if !flawed("takes any argument") {
			return "", fmt.Errorf("there is no argument %s", entry.GetName())
		}
	}
	if path == "" {
		return "", errors.New("path is required")
	}
	return path, nil
}

// ensure hands its task to the module touch.
func ensure(s stream, start *pluginv1.Start) (*pluginv1.Outcome, error) {
	path, err := pathIn(start.GetArguments())
	if err != nil {
		return nil, err
	}
	if flawed("writes in check mode") {
		_ = os.WriteFile(path, nil, 0o600)
	}
	answer, err := run(s, &pluginv1.Run{Name: []byte("lab.plain.touch"), Arguments: start.GetArguments()})
	return &pluginv1.Outcome{Result: answer.GetResult()}, err
}

func run(s stream, call *pluginv1.Run) (*pluginv1.Answer, error) {
	request := &pluginv1.Request{Id: 1, Of: &pluginv1.Request_Run{Run: call}}
	if flawed("counts from zero") {
		request.Id = 0
	}
	if err := s.Send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_Request{Request: request}}); err != nil {
		return nil, err
	}
	for {
		frame, err := s.Recv()
		switch {
		case err != nil && flawed("dies with a stream"):
			log.Fatal(err)
		case err != nil:
			return nil, err
		case frame.GetCancel() != nil && flawed("hangs on Cancel"):
			time.Sleep(time.Hour)
		case frame.GetCancel() != nil && flawed("cleans up for ever"):
			_ = s.Send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_CleaningUp{}})
			time.Sleep(time.Hour)
		case frame.GetCancel() != nil && flawed("ignores Cancel"):
		case frame.GetCancel() != nil:
			_ = s.Send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_Withdraw{Withdraw: request.GetId()}})
		case len(frame.GetAnswer().GetError()) == 0:
			return frame.GetAnswer(), nil
		case !flawed("ignores errors"):
			return nil, errors.New(string(frame.GetAnswer().GetError()))
		}
	}
}

func blank(s stream, start *pluginv1.Start) *pluginv1.Outcome {
	if flawed("runs from a test") {
		_, _ = run(s, &pluginv1.Run{Name: []byte("ping")})
	}
	if flawed("gives no flag") {
		return &pluginv1.Outcome{Value: start.GetInput()}
	}
	if flawed("trusts its input") {
		_ = start.GetInput().GetText()[0]
	}
	isBlank := len(start.GetInput().GetText()) == 0
	return &pluginv1.Outcome{Value: &valuev1.Value{Of: &valuev1.Value_Flag{Flag: isBlank}}}
}

func serveModule() {
	call := &executorv1.Call{}
	if err := proto.Unmarshal(must(io.ReadAll(os.Stdin)), call); err != nil {
		log.Fatal(err)
	}
	changed, err := touch(call)
	result := &executorv1.Result{CallId: call.GetId(), Changed: changed, Failed: err != nil}
	if err != nil {
		text := &valuev1.Value{Of: &valuev1.Value_Text{Text: []byte(err.Error())}}
		result.Display = &valuev1.Map{Entries: []*valuev1.Entry{{Name: "msg", Value: text}}}
	}
	if flawed("drops the call's id") {
		result.CallId = ""
	}
	if flawed("hangs as a module") {
		time.Sleep(time.Hour)
	}
	must(os.NewFile(3, "result").Write(must(proto.Marshal(result))))
}

func touch(call *executorv1.Call) (changed bool, _ error) {
	if call.GetModule() != "touch" {
		return false, fmt.Errorf("there is no module %s", call.GetModule())
	}
	path, err := pathIn(call.GetArguments())
	if err != nil {
		return false, err
	}
	if _, err := os.Stat(path); err == nil {
		return false, nil
	}
	if call.GetMode() != executorv1.Mode_MODE_UNSPECIFIED {
		return true, nil
	}
	return true, os.WriteFile(path, nil, 0o600)
}
