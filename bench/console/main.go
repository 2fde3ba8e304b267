// Command console measures how long the console's heaviest pages take to open in
// headless Chromium, after a real rollout. Run it on Linux, from the repository's root:
//
//	go run ./bench/console [-hosts 10000] [-lines 1000000] [-screenshots DIR]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/musterfleet/muster/bench/internal/rig"
)

const repeats = 5

func main() {
	hosts := flag.Int("hosts", 10_000, "how many hosts the rollout has")
	lines := flag.Int("lines", 1_000_000, "the least number of lines in its log")
	screenshots := flag.String("screenshots", "", "save a picture of each page in this directory")
	rig.Main("console", func(ctx context.Context) error { return measure(ctx, *hosts, *lines, *screenshots) })
}

// page is open once ready, a JavaScript condition, holds and that has been painted.
type page struct{ label, path, ready string }

func measure(ctx context.Context, hosts, lines int, screenshots string) error {
	r, err := rig.New(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := createAccount(r); err != nil {
		return err
	}
	id, err := rollOut(r, hosts, lines)
	if err != nil {
		return err
	}
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("%s/%s, %d cores, %s, load average %.4s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(),
		runtime.Version(), load)
	ctx, stop, err := signIn(ctx, r.URL())
	defer stop()
	if err != nil {
		return err
	}
	shows := func(words string) string {
		return fmt.Sprintf("document.getElementById('log').textContent.includes(%q)", words)
	}
	for i, p := range []page{
		{"an empty page, for comparison", "/none", "true"},
		{"the rollout page (target: 1 s)", "", "document.querySelector('.map :is(a, i, canvas[width])')"},
		{"the log's end (target: 1 s)", "/log", shows("ROLLOUT succeeded")},
		{"the log's start", "/log?after=0", shows("PLAY [all]")},
		{"the failed hosts", "/hosts?state=failed", "document.querySelector('tbody .badge')"},
		{
			"a search through the whole log", "/log?q=PLAY+%5Ball", "document.getElementById('earlier').hidden && " +
				shows("PLAY [all]"),
		},
	} {
		var times, work []time.Duration
		for range repeats {
			took, used, err := open(ctx, r.URL()+"/account", r.URL()+"/rollouts/"+id+p.path, p.ready)
			if err != nil {
				return fmt.Errorf("%s: %w", p.label, err)
			}
			times = append(times, took)
			work = append(work, used)
		}
		slices.Sort(times)
		slices.Sort(work)
		rig.Row(p.label, "median %d ms, slowest %d ms; processor time %d ms", times[repeats/2].Milliseconds(),
			times[repeats-1].Milliseconds(), work[repeats/2].Milliseconds())
		if screenshots != "" {
			picture, err := chromedp.Run(ctx, chromedp.CaptureScreenshot())
			if err == nil {
				err = os.WriteFile(filepath.Join(screenshots, fmt.Sprint("page", i+1, ".png")), picture, 0o644)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func signIn(ctx context.Context, url string) (context.Context, func(), error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.IgnoreCertErrors, chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	ctx, _ = chromedp.NewContext(ctx)
	err := chromedp.Do(ctx, chromedp.Navigate(url), chromedp.SendKeys("[name=name]", account),
		chromedp.SendKeys("[name=password]", password))
	if err == nil {
		_, err = chromedp.RunResponse(ctx, chromedp.Click("form button"))
	}
	return ctx, stop, err
}

// open goes by the page's own clock, from the start of the navigation, with nothing in the cache.
func open(ctx context.Context, from, url, ready string) (took, used time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := chromedp.Call(ctx, network.SetCacheDisabled,
		network.SetCacheDisabledParams{CacheDisabled: true}); err != nil {
		return 0, 0, err
	}
	// It comes from a small page of the console, which has had time to settle.
	if err := chromedp.Do(ctx, chromedp.Navigate(from), chromedp.Sleep(time.Second)); err != nil {
		return 0, 0, err
	}
	before := processorTime()
	if err := chromedp.Do(ctx, chromedp.Navigate(url)); err != nil {
		return 0, 0, err
	}
	milliseconds, err := chromedp.Run(ctx, chromedp.Evaluate[float64](strings.ReplaceAll(`(async () => {
		const frame = () => new Promise(requestAnimationFrame);
		while (!(READY)) await frame();
		await frame();
		await frame();
		return performance.now();
	})()`, "READY", ready), chromedp.EvalAwaitPromise))
	return time.Duration(milliseconds * float64(time.Millisecond)), processorTime() - before, err
}
