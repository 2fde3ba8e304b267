package worker

import (
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// liveOutput masks each channel as a stream, since only the worker knows every secret.
type liveOutput struct {
	secrets *mask.Set
	show    func(*executorv1.Output)
	writers map[executorv1.Channel]*mask.Writer
}

func (o *liveOutput) write(output *executorv1.Output) {
	channel := min(max(output.GetChannel(), executorv1.Channel_CHANNEL_STDOUT), executorv1.Channel_CHANNEL_STDERR)
	if o.show == nil {
		return
	} else if o.writers == nil {
		o.writers = map[executorv1.Channel]*mask.Writer{}
	}
	if o.writers[channel] == nil {
		o.writers[channel] = o.secrets.NewWriter(channelWriter{channel, o.show})
	}
	_, _ = o.writers[channel].Write(output.GetText()) // A channelWriter never fails.
}

func (o *liveOutput) close() {
	for _, writer := range o.writers {
		_ = writer.Close()
	}
}

type channelWriter struct {
	channel executorv1.Channel
	show    func(*executorv1.Output)
}

func (w channelWriter) Write(text []byte) (int, error) {
	w.show(&executorv1.Output{Channel: w.channel, Text: text})
	return len(text), nil
}
