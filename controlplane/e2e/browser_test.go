package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	"github.com/musterfleet/muster/proto/enrolment"
)

const consolePassword = "correct horse battery"

// browser is headless Chromium. It reaches the server through a proxy that keeps every response.
type browser struct {
	t     *testing.T
	ctx   context.Context
	proxy *httptest.Server
	// down makes the proxy drop each connection.
	down atomic.Bool

	mu         sync.Mutex
	responses  bytes.Buffer
	complaints []string
}

func (f *rolloutFleet) https() *http.Transport {
	authority, err := enrolment.APIToken.Authority(strings.TrimPrefix(f.env[len(f.env)-1], "MUSTER_TOKEN="))
	if err != nil {
		f.t.Fatal(err)
	}
	config := authority.ClientTLS(time.Now)
	config.NextProtos = []string{"http/1.1"}
	return &http.Transport{TLSClientConfig: config}
}

func (f *rolloutFleet) addUser(name, role string) {
	f.t.Helper()
	f.state.write("password", consolePassword+"\r\n")
	f.run(0, "muster", "user", "create", name, "--role", role, "--password-file", f.state.path("password"))
}

// stored is all that the server has written: its database with the log of that, and its own log.
func (f *rolloutFleet) stored() string {
	all := f.state.read("server.log")
	if f.database != "" {
		return all + storetest.Dump(f.t, f.database)
	}
	files, _ := filepath.Glob(f.data() + "/muster.db*")
	for _, file := range files {
		data, _ := os.ReadFile(file)
		all += string(data)
	}
	return all
}

func wantNowhere(t *testing.T, where, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q is in %s", secret, where)
		}
	}
}

func startBrowser(f *rolloutFleet) *browser {
	t := f.t
	t.Helper()
	b := &browser{t: t}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(needProgram(t, "chromium")),
		chromedp.IgnoreCertErrors, chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.WindowSize(1280, 900), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	b.startProxy(f)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	b.ctx, stop = chromedp.NewContext(allocator)
	t.Cleanup(stop)
	messages := chromedp.Console(b.ctx)
	go func() {
		for message, err := range messages {
			b.mu.Lock()
			if err == nil && (message.IsException() || message.Source == "security") {
				b.complaints = append(b.complaints, message.String())
			}
			b.mu.Unlock()
		}
	}()
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.complaints) > 0 {
			t.Errorf("a script failed, or the content security policy was broken: %q", b.complaints)
		}
	})
	return b
}

func (b *browser) startProxy(f *rolloutFleet) {
	quiet := log.New(io.Discard, "", 0)
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: f.address})
	relay.Transport = f.https()
	relay.ErrorLog = quiet
	relay.ModifyResponse = func(response *http.Response) error {
		whole, err := httputil.DumpResponse(response, true)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.responses.Write(whole)
		return err
	}
	b.proxy = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.down.Load() {
			panic(http.ErrAbortHandler)
		}
		relay.ServeHTTP(w, r)
	}))
	b.proxy.Config.ErrorLog = quiet
	b.proxy.StartTLS()
	b.t.Cleanup(b.proxy.Close)
}

func (b *browser) received() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.responses.String()
}

func (b *browser) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%s: %v, on the page:\n%s", what, err, b.text("body"))
	}
}

// ask gives nothing while the page is being left.
func (b *browser) ask(expression string) string {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	answer, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return answer
}

func (b *browser) text(selector string) string {
	return b.ask(fmt.Sprintf("[...document.querySelectorAll(%q)].map((one) => one.innerText).join('\\n')", selector))
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.do("opening "+path, chromedp.Navigate(b.proxy.URL+path))
}

// await waits for words to be shown, and reloads nothing.
func (b *browser) await(selector, words string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(b.text(selector), words); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s never showed %q, on the page:\n%s", selector, words, b.text("body"))
		}
	}
}

// press clicks the last link, button or fold with that label.
func (b *browser) press(label string) {
	b.t.Helper()
	b.do("pressing "+label, chromedp.Click(fmt.Sprintf(
		`(//*[self::a or self::button or self::h2[parent::summary]][normalize-space()=%q])[last()]`, label)))
}

// follow presses what leads to another page, and waits until that has loaded.
func (b *browser) follow(label string) {
	b.t.Helper()
	b.await("body", label)
	b.ask("window.left = true")
	b.press(label)
	for deadline := time.Now().Add(time.Minute); b.ask("!window.left && document.readyState") != "complete"; time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s led nowhere, from the page:\n%s", label, b.text("body"))
		}
	}
}

func fieldPath(label string) string {
	return fmt.Sprintf(
		`(//label[normalize-space(span/text())=%[1]q]/*[self::input or self::select or self::textarea] | //input[@aria-label=%[1]q])[last()]`,
		label)
}

// fill types into the last field with each label. It takes labels and texts in turn.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.do("filling in "+pairs[i], chromedp.SendKeys(fieldPath(pairs[i]), pairs[i+1]))
	}
}

func (b *browser) tick(label string) {
	b.t.Helper()
	b.do("ticking "+label, chromedp.Click(fieldPath(label)))
}

func (b *browser) signIn(name string) {
	b.t.Helper()
	b.open("/")
	b.fill("Name", name, "Password", consolePassword)
	b.follow("Sign in")
}

// rolloutID is that of the page that is open.
func (b *browser) rolloutID() string { return b.ask("location.pathname.split('/')[2]") }
