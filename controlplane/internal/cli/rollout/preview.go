package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// previewHosts is how many hosts of one list a preview names, unless it is asked for all.
	previewHosts = 12
	previewWidth = 100
)

type previewedPlay = apiv1.PreviewRolloutResponse

func (r *commands) preview(
	ctx context.Context, api apiv1.RolloutServiceClient, request *apiv1.StartRolloutRequest, everyHost bool,
) error {
	plays, err := readPreview(ctx, api, request)
	if status.Code(err) == codes.InvalidArgument {
		return command.Exit(command.ExitBadInput, client.PlainStatus(err))
	}
	if err != nil {
		return err
	}
	if !r.format.JSON {
		_, err = io.WriteString(r.Stdout, previewText(plays, everyHost))
		return err
	}
	listed := value.List{}
	for _, play := range plays {
		one, err := remote.ReplyValue(play)
		if err != nil {
			return err
		}
		listed = append(listed, one)
	}
	return remote.ShowValue(r.Stdout, value.NewMap(1).Set("plays", listed))
}

func readPreview(
	ctx context.Context, api apiv1.RolloutServiceClient, request *apiv1.StartRolloutRequest,
) ([]*previewedPlay, error) {
	stream, err := api.PreviewRollout(ctx, &apiv1.PreviewRolloutRequest{Rollout: request})
	if err != nil {
		return nil, err
	}
	var plays []*previewedPlay
	for {
		play, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return plays, nil
		}
		if err != nil {
			return nil, err
		}
		plays = append(plays, play)
	}
}

// previewWriter lays out a preview, and notes whether it has left hosts out.
type previewWriter struct {
	strings.Builder
	everyHost bool
	shortened bool
}

func previewText(plays []*previewedPlay, everyHost bool) string {
	w := &previewWriter{everyHost: everyHost}
	for i, play := range plays {
		w.play(rolloutview.PlayTitle(i+1, len(plays)), play)
	}
	w.WriteString("Nothing was started.")
	if w.shortened {
		w.WriteString(" Add --hosts, or --output json, to list every host.")
	}
	return w.String() + "\n"
}

func (w *previewWriter) play(title string, play *previewedPlay) {
	fmt.Fprintln(w, playHeading(title, play.GetPlay(), nil))
	if play.GetPlay().GetWhole() {
		fmt.Fprintln(w, "  runs whole, with no approval, soak or gate")
	}
	if play.GetPlay().GetProvisional() {
		fmt.Fprintln(w, "  an earlier play may still change its hosts")
	}
	if len(play.GetWaves()) == 0 {
		fmt.Fprintln(w, remote.Either(play.GetPlay().GetProvisional(), "  no hosts yet", "  no hosts"))
	}
	for i, wave := range play.GetWaves() {
		count := len(wave.GetHosts())
		lead := fmt.Sprintf("  wave %d of %d, %d %s:", i+1, len(play.GetWaves()), count,
			remote.Either(count == 1, "host", "hosts"))
		w.hosts(lead, wave.GetHosts())
		// They get a list of their own, so that none is lost among the hosts that are left out.
		if len(wave.GetHeld()) > 0 {
			w.hosts("    held now:", wave.GetHeld())
		}
	}
	fmt.Fprintln(w)
}

// hosts writes names after a lead, on as many lines as they need.
func (w *previewWriter) hosts(lead string, names []string) {
	shown := names
	if !w.everyHost && len(names) > previewHosts {
		shown = names[:previewHosts]
		w.shortened = true
	}
	var words []string
	for _, name := range shown {
		words = append(words, remote.Printable(name))
	}
	if len(shown) < len(names) {
		words = append(words, fmt.Sprintf("and %d more", len(names)-len(shown)))
	}
	line := lead
	for i, word := range words {
		if i > 0 && utf8.RuneCountInString(line+" "+word) > previewWidth {
			fmt.Fprintln(w, line)
			line = "     "
		}
		line += " " + word
	}
	fmt.Fprintln(w, line)
}
