package run

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// outputFlags say where a run's events go.
type outputFlags struct {
	format, logFile, junit, metricsListen, metricsFile string
	profile, unfolded                                  bool
}

func (f *outputFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&f.format, "output", "text", "the `FORMAT`: text, or json for one event a line")
	flags.BoolVar(&f.unfolded, "no-fold", false, "on a terminal, give each of many hosts its own lines, as a pipe does")
	flags.BoolVar(&f.profile, "profile", false, "list the slowest tasks and hosts at the end")
	flags.StringVar(&f.logFile, "log-file", "", "also append the output to this `FILE`")
	flags.StringVar(&f.junit, "junit", "", "write the results to this `FILE` as JUnit XML")
	flags.StringVar(&f.metricsListen, "metrics-listen", "", "serve Prometheus metrics at this `ADDRESS` during the run")
	flags.StringVar(&f.metricsFile, "metrics-file", "",
		"write Prometheus metrics to this `FILE` when the run ends, for the textfile collector")
}

func (f *outputFlags) wantsValues() bool { return f.format == "json" || f.junit != "" }

// openSinks replaces the app's sink with all that the flags ask for.
func openSinks(app *command.App, f *outputFlags, settings *config.Settings, options report.Options) error {
	watched := os.Getenv("TERM") != "dumb" && term.IsTerminal(int(os.Stdout.Fd()))
	options.Colour = settings.ForceColour || !settings.NoColour && os.Getenv("NO_COLOR") == "" && watched
	options.HideSkipped = settings.HideSkipped
	options.HideOK = settings.HideOK
	options.YAML = settings.ShowsYAML()
	options.Pretty = settings.Results.Pretty
	options.Indent = settings.Results.Indent
	if !watched {
		app.Stdout = app.Batched
		app.Stderr = app.Batched.Before(app.Stderr)
	}
	terminal := &report.Terminal{Out: app.Stdout, Err: app.Stderr, Options: options}
	profile := &report.Profile{Out: app.Stdout}
	sinks := report.Fanout{terminal}
	switch {
	case f.format == "json":
		sinks = report.Fanout{report.JSON{Out: app.Stdout}, errorsOnly{terminal}}
		profile.Out = app.Stderr
	case f.format != "text":
		return command.Exit(command.ExitUsage, fmt.Errorf("--output must be text or json, not %q", f.format))
	case settings.Plugins.PythonStdout() != "":
		sinks = report.Fanout{report.Printed{Sink: terminal}}
		profile.Out = app.Stderr
	case watched && !f.unfolded:
		app.Fleet = report.NewFleet(terminal, screenWidth)
		sinks = report.Fanout{app.Fleet}
		app.Finishers = append(app.Finishers, app.Fleet.Close)
	}
	if f.profile || settings.Plugins.Profiles() {
		sinks = append(sinks, profile)
	}
	// A reader that goes away, as `head` does, must not kill a run half-way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if f.logFile == "" {
		f.logFile = settings.LogPath
	}
	if f.logFile != "" {
		log, err := os.OpenFile(f.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("the log cannot be written: %w", err)
		}
		sinks = append(sinks, report.NewLog(log, options))
		app.Finishers = append(app.Finishers, log.Close)
	}
	if f.junit != "" {
		file, err := os.Create(f.junit)
		if err != nil {
			return fmt.Errorf("--junit: %w", err)
		}
		junit := &report.JUnit{}
		sinks = append(sinks, junit)
		app.Finishers = append(app.Finishers, func() error { return errors.Join(junit.Write(file), file.Close()) })
	}
	if f.metricsListen+f.metricsFile != "" {
		metrics, err := openMetrics(app, f)
		if err != nil {
			return err
		}
		sinks = append(sinks, metrics)
	}
	app.Sink = sinks
	return nil
}

func screenWidth() int {
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

func openMetrics(app *command.App, f *outputFlags) (*report.Metrics, error) {
	registry := prometheus.NewRegistry()
	metrics := report.NewMetrics(registry, app.Secrets.Redactions)
	if f.metricsFile != "" {
		app.Finishers = append(app.Finishers, func() error {
			return prometheus.WriteToTextfile(f.metricsFile, registry)
		})
	}
	if f.metricsListen == "" {
		return metrics, nil
	}
	listener, err := net.Listen("tcp", f.metricsListen)
	if err != nil {
		return nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends when it is closed.
	app.Finishers = append(app.Finishers, server.Close)
	fmt.Fprintf(app.Stderr, "metrics at http://%s/metrics\n", listener.Addr())
	return metrics, nil
}

// errorsOnly keeps warnings and errors on standard error while standard output holds JSON.
type errorsOnly struct{ event.Sink }

func (s errorsOnly) Emit(e event.Event) {
	switch e := e.(type) {
	case event.Message:
		if e.Level >= event.Warning {
			s.Sink.Emit(e)
		}
	case event.Printed:
		s.Sink.Emit(event.Message{Level: event.Error, Text: e.Text})
	}
}
