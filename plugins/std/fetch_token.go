package std

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/musterfleet/muster/plugins/sdk"
)

const (
	requestTime     = 30 * time.Second
	largestResponse = 1 << 20
	mostRedirects   = 10
	formType        = "application/x-www-form-urlencoded"
)

type tokenArgs struct {
	URL     string            `arg:"url,required" doc:"An http or https address, called from the control plane."`
	Method  string            `arg:"method" doc:"The default is POST with a body, and GET without."`
	Body    sdk.Value         `arg:"body" doc:"Text is sent as it is. A map or a list is sent as JSON, or as a form if the Content-Type header says so."`
	Headers map[string]string `arg:"headers" doc:"Request headers. Those named for an authorization, a cookie, a key, a token or a secret are masked."`
	Field   string            `arg:"field" default:"token" doc:"Where the token is in the JSON response, as a dotted path."`
}

func fetchToken() sdk.Feature {
	fetcher := &tokenFetcher{fetches: map[[sha256.Size]byte]*fetch{}}
	// A token that an interrupted run never delivered is simply asked for again.
	return sdk.NewAction("fetch_token", fetcher.run, sdk.Resumable(), sdk.ReadOnly(), sdk.Doc{
		Summary: "Ask an API for a token, once for all hosts, and return it as a secret. It does so in check mode too.",
		Examples: `- name: Sign in to the registry
  muster.std.fetch_token:
    url: https://auth.example.com/token
    body: {client_id: deploy, client_secret: "{{ vault_client_secret }}"}
    field: access_token
  register: login
`,
		Returns: []sdk.Return{{Name: "token", Type: "str", Doc: "The token, which is masked in all output."}},
	})
}

// tokenFetcher shares one request among the hosts that give a task the same arguments.
type tokenFetcher struct {
	mu      sync.Mutex
	fetches map[[sha256.Size]byte]*fetch
}

type fetch struct {
	done  chan struct{}
	token string
	err   error
}

func (f *tokenFetcher) run(ctx context.Context, task *sdk.Task, args tokenArgs) (sdk.Result, error) {
	request, body, err := args.request()
	if err != nil {
		return sdk.Result{}, err
	}
	for _, credential := range credentials(args.Headers) {
		if err := task.RegisterSecret(ctx, credential); err != nil {
			return sdk.Result{}, err
		}
	}
	key := sha256.Sum256(
		fmt.Appendf(nil, "%q %q %q %q %q %q", task.ID(), request.Method, args.URL, args.Headers, body, args.Field))
	shared := f.start(key, func() (string, error) { return requestToken(request, args.Field) })
	select {
	case <-ctx.Done():
		return sdk.Result{}, ctx.Err()
	case <-shared.done:
	}
	if shared.err != nil {
		return sdk.Result{}, shared.err
	}
	if err := task.RegisterSecret(ctx, shared.token); err != nil {
		return sdk.Result{}, err
	}
	return sdk.Result{Values: sdk.Values{"token": shared.token}}, nil
}

// start makes the request apart from any one host, whose timeout must not fail the others.
func (f *tokenFetcher) start(key [sha256.Size]byte, request func() (string, error)) *fetch {
	f.mu.Lock()
	defer f.mu.Unlock()
	if begun, ok := f.fetches[key]; ok {
		return begun
	}
	started := &fetch{done: make(chan struct{})}
	f.fetches[key] = started
	go func() {
		defer close(started.done)
		started.token, started.err = request()
	}()
	return started
}

// credentials returns what the headers hold beyond a scheme such as "Bearer".
func credentials(headers map[string]string) (found []string) {
	const shortest = 4
	for name, text := range headers {
		name = strings.ToLower(name)
		if _, credential, ok := strings.Cut(text, " "); ok && strings.HasSuffix(name, "authorization") {
			text = credential
		}
		named := func(word string) bool { return strings.Contains(name, word) }
		if len(text) >= shortest &&
			slices.ContainsFunc([]string{"authorization", "cookie", "key", "token", "secret"}, named) {
			found = append(found, text)
		}
	}
	return found
}

func (args tokenArgs) request() (request *http.Request, body string, err error) {
	if address, err := url.Parse(args.URL); err != nil || address.Host == "" ||
		address.Scheme != "http" && address.Scheme != "https" {
		return nil, "", errors.New("url must be an http or https address, such as https://auth.example.com/token")
	}
	header := http.Header{"Accept": {"application/json"}}
	for name, text := range args.Headers {
		header.Set(name, text)
	}
	method := http.MethodGet
	if args.Body != nil {
		method = http.MethodPost
		body, err = encodeBody(args.Body, header)
		if err != nil {
			return nil, "", fmt.Errorf("body: %w", err)
		}
	}
	request, err = http.NewRequest(cmp.Or(strings.ToUpper(args.Method), method), args.URL, strings.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	request.Header, request.Host = header, cmp.Or(header.Get("Host"), request.Host)
	return request, body, nil
}

func encodeBody(body sdk.Value, header http.Header) (string, error) {
	var data any
	if err := sdk.Decode(body, &data); err != nil {
		return "", err
	}
	switch data := data.(type) {
	case string:
		return data, nil
	case []byte:
		return string(data), nil
	}
	if fields, isMap := body.(*sdk.Map); isMap && strings.HasPrefix(header.Get("Content-Type"), formType) {
		form := url.Values{}
		for _, name := range fields.Names() {
			form.Set(name, fields.Text(name))
		}
		return form.Encode(), nil
	}
	header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), "application/json"))
	text, err := json.Marshal(data)
	return string(text), err
}

// requestToken quotes nothing of the response or the query, where unregistered secrets may be.
func requestToken(request *http.Request, field string) (string, error) {
	address := request.URL.Scheme + "://" + request.URL.Host + request.URL.Path
	client := http.Client{Timeout: requestTime, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		// Elsewhere, the headers and the body would be handed to a stranger.
		if next.URL.Scheme != request.URL.Scheme || next.URL.Host != request.URL.Host || len(before) >= mostRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("%s could not be reached: %w", address, cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return "", fmt.Errorf("%s answered %d %s", address, response.StatusCode, http.StatusText(response.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, largestResponse+1))
	if err != nil {
		return "", fmt.Errorf("%s broke off its answer: %w", address, err)
	}
	if len(data) > largestResponse {
		return "", fmt.Errorf("%s answered with more than the limit of %d MiB", address, largestResponse>>20)
	}
	token, err := findToken(string(data), field)
	if err != nil {
		return "", fmt.Errorf("the answer of %s %w", address, err)
	}
	return token, nil
}

func findToken(document, field string) (string, error) {
	var response any
	decoder := json.NewDecoder(strings.NewReader(strings.TrimPrefix(document, "\ufeff")))
	decoder.UseNumber()
	if decoder.Decode(&response) != nil {
		return "", errors.New("is not JSON")
	}
	var found any
	if err := (sdk.Result{Values: sdk.Values{"json": response}}).Get("json."+field, &found); err != nil {
		top, _ := response.(map[string]any)
		return "", fmt.Errorf("has no field %q; set field to one of %q, or to a dotted path", field,
			slices.Sorted(maps.Keys(top)))
	}
	token, isText := found.(string)
	if !isText || strings.TrimSpace(token) == "" {
		return "", fmt.Errorf("has no text in its field %q", field)
	}
	return token, nil
}
