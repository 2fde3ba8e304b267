package net

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/charmap"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type uriArgs struct {
	URL             string            `arg:"url,required" doc:"An http or https URL."`
	Method          string            `arg:"method" default:"GET" doc:"The method."`
	Body            value.Value       `arg:"body" exclusive:"body" doc:"What to send. Text goes as it is, and a list or a map as body_format says."`
	BodyFormat      string            `arg:"body_format" default:"raw" choices:"form-multipart,form-urlencoded,json,raw" doc:"How body is encoded. It also sets Content-Type, unless headers does."`
	Src             string            `arg:"src,path" exclusive:"body" doc:"A file to send, looked for under files/."`
	RemoteSrc       bool              `arg:"remote_src" default:"false" doc:"Look for src, and the files of a multipart body, on the node."`
	Headers         map[string]string `arg:"headers" doc:"More headers. Those whose names say that they are credentials become secrets."`
	StatusCode      []int             `arg:"status_code" default:"200" doc:"The statuses that mean success."`
	ReturnContent   bool              `arg:"return_content" default:"false" doc:"Return the body, of at most 100 MiB. JSON is parsed either way."`
	Dest            string            `arg:"dest,path" doc:"A file or a directory in which to keep the body."`
	Force           bool              `arg:"force" default:"false" doc:"Ask for the body even if dest is newer, and past any cache."`
	FollowRedirects string            `arg:"follow_redirects" default:"safe" choices:"all,no,none,safe,urllib2,yes" doc:"Which redirects to follow. safe means those of GET and HEAD."`
	Creates         string            `arg:"creates,path" doc:"A path. When it exists, nothing is sent."`
	Removes         string            `arg:"removes,path" doc:"A path. The request is sent only when it exists."`
	Username        string            `arg:"url_username" alias:"user" doc:"The user, for basic or digest authentication."`
	Password        string            `arg:"url_password,secret" alias:"password" doc:"That user's password."`
	Timeout         int               `arg:"timeout" default:"30" doc:"Seconds of silence after which to give up."`
	CAPath          string            `arg:"ca_path,path" doc:"A PEM file of the authorities to trust, instead of the system's."`
	UnixSocket      string            `arg:"unix_socket,path" doc:"A socket to connect to, instead of the URL's host."`
	webArgs
	fsattr.Args
}

// URI returns the node's half of uri. The action sends a local src as the call's content.
func URI() module.Module {
	return module.New("uri", planURI).Documented(module.Doc{
		Summary: "Make an HTTP request from the node. It counts as a change only when it writes dest, and check mode skips it.",
		Examples: `- name: Wait for the service
  uri: {url: "http://127.0.0.1:8080/health"}
  register: health
  until: health.status == 200
`,
		Returns: []module.Return{
			{
				Name: "status",
				Type: value.TypeInt,
				Doc:  "The status, or -1 without an answer. Each header is there too, as in content_type.",
			},
			{Name: "content", Type: value.TypeText, Doc: "The body, with return_content."},
			{Name: "json", Type: value.TypeRaw, Doc: "The body, parsed, when its type is JSON."},
			{
				Name: "cookies",
				Type: value.TypeMap,
				Doc:  "The cookies that were set. cookies_string has them as a Cookie header.",
			},
			{Name: "url", Type: value.TypeText, Doc: "Where the answer came from."},
			{Name: "redirected", Type: value.TypeBool, Doc: "Whether that is not the URL that was asked."},
			{Name: "path", Type: value.TypeText, Doc: "The file, with dest."},
			{Name: "elapsed", Type: value.TypeInt, Doc: "The seconds that it took."},
		},
	})
}

func planURI(ctx context.Context, node *module.Node, args uriArgs) (plan module.Plan, err error) {
	needless := func(reason string) module.Plan {
		return plan.Returning(value.NewMap(1).Set("stdout", value.Text("skipped, since "+reason)))
	}
	file := &replace.File{}
	if args.Dest != "" {
		if err := node.Lock(ctx, args.Dest); err != nil {
			return plan, err
		}
		file.Old, err = observeDest(args.Dest)
		if err != nil {
			return plan, err
		}
	}
	file.Wanted, err = args.Resolve(ctx, node)
	if err != nil {
		return plan, err
	}
	switch {
	case args.Creates != "" && module.Exists(args.Creates):
		return needless("'" + args.Creates + "' exists"), nil
	case args.Removes != "" && !module.Exists(args.Removes):
		return needless("'" + args.Removes + "' does not exist"), nil
	case module.Predicting(node) && args.Dest != "" && !file.Old.Exists():
		plan, err = file.Plan(node)
		return plan.Unpredictable(), err
	case module.Predicting(node):
		return module.Skip(node, "This action (uri) does not support check mode."), nil
	}
	if _, err := file.Wanted.Require(plan, false); err != nil {
		return plan, err
	}
	request, err := args.request(ctx, node, file.Old)
	if err != nil {
		return plan, err
	}
	return args.exchange(ctx, node, request, file)
}

var methodName = regexp.MustCompile(`^[A-Z]+$`)

func (a uriArgs) request(ctx context.Context, node *module.Node, old fsattr.Info) (request web.Request, err error) {
	request = web.Request{
		Args:       a.webArgs,
		Method:     strings.ToUpper(a.Method),
		URL:        a.URL,
		Username:   a.Username,
		Password:   a.Password,
		Header:     newHeader(a.Headers),
		Timeout:    seconds(a.Timeout),
		CAPath:     a.CAPath,
		UnixSocket: a.UnixSocket,
		Redirects:  redirectRules[a.FollowRedirects],
	}
	if !methodName.MatchString(request.Method) {
		return request, errors.New("method must be a single word, such as GET or POST")
	}
	askIfModified(request.Header, old, a.Force)
	request.Body, err = a.body(ctx, node, request.Header)
	return request, err
}

func (a uriArgs) exchange(
	ctx context.Context, node *module.Node, request web.Request, file *replace.File,
) (plan module.Plan, err error) {
	began := time.Now()
	values := value.NewMap(16).
		Set("url", value.Text(a.URL)).
		Set("status", value.Int(-1)).
		Set("redirected", value.Bool(false))
	conclude := func(status int, message string) error {
		values.Set("msg", value.Text(message)).Set("elapsed", elapsed(began))
		if slices.Contains(a.StatusCode, status) {
			return nil
		}
		expected := make(value.List, len(a.StatusCode))
		for i, code := range a.StatusCode {
			expected[i] = value.Int(code)
		}
		return failure(values, "Status code was %d and not %s: %s", status, value.Repr(expected), message)
	}
	response, err := request.Do(ctx, node)
	if err != nil {
		if a.ReturnContent {
			values.Set("content", value.Text(""))
		}
		return plan.Returning(values), cmp.Or(context.Cause(ctx), conclude(-1, "Request failed: "+err.Error()))
	}
	defer response.Close()
	values = describeResponse(response)
	keeps := a.Dest != "" && response.Status != http.StatusNotModified && slices.Contains(a.StatusCode, response.Status)
	body := response.Body
	if keeps {
		temp, _ := node.LookupEnv("TMPDIR")
		held, err := scratch.Hold(ctx, temp, copyOf(transfer{body, values}))
		if err != nil {
			return plan, err
		}
		body = io.NewSectionReader(held, 0, held.Size())
		if file.Old.State() == fsattr.Directory {
			file.Old, err = fsattr.Observe(filepath.Join(a.Dest, fileName(response)))
			if err != nil {
				return plan, err
			}
		}
		plan, err = planContent(ctx, node, file, held)
		if err != nil {
			return plan, err
		}
	}
	if err := a.readContent(response.Header, body, values); err != nil {
		return plan, err
	}
	if err := conclude(response.Status, response.Message()); err != nil {
		return plan, err
	}
	return plan.Reporting(func(bool) (*value.Map, error) {
		if a.Dest != "" {
			fsattr.Describe(ctx, node, file.Old.Path, values.Set("path", value.Text(file.Old.Path)))
		}
		return values, nil
	}), nil
}

// describeResponse sets the headers first, so that none can pass for another return value.
func describeResponse(response *web.Response) *value.Map {
	values := value.NewMap(len(response.Header) + 8)
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		values.Set(strings.ReplaceAll(strings.ToLower(name), "-", "_"),
			value.Text(strings.Join(response.Header[name], ", ")))
	}
	for _, name := range []string{"json", "content", "rc", "path", "stdout"} {
		values.Delete(name)
	}
	if location, err := response.URL.Parse(response.Header.Get("Location")); err == nil && values.Has("location") {
		values.Set("location", value.Text(location.String()))
	}
	cookies := &value.Map{}
	for _, cookie := range response.Cookies {
		cookies.Set(cookie.Name, value.Text(cookie.Value))
	}
	var pairs []string
	for name, text := range cookies.All() {
		pairs = append(pairs, name+"="+value.String(text))
	}
	return values.Set("status", value.Int(response.Status)).
		Set("url", value.Text(response.URL.String())).
		Set("redirected", value.Bool(response.Redirected)).
		Set("cookies", cookies).
		Set("cookies_string", value.Text(strings.Join(pairs, "; ")))
}

func (a uriArgs) readContent(header http.Header, body io.Reader, values *value.Map) error {
	first, _, _ := strings.Cut(header.Get("Content-Type"), ",")
	kind, parameters, _ := mime.ParseMediaType(first)
	isJSON := strings.HasSuffix(kind, "/json") || strings.HasSuffix(kind, "+json") ||
		strings.HasSuffix(kind, "/javascript")
	if !isJSON && !a.ReturnContent {
		return nil
	}
	if slices.Contains([]string{"iso-8859-1", "latin1", "windows-1252"}, strings.ToLower(parameters["charset"])) {
		body = charmap.Windows1252.NewDecoder().Reader(body)
	}
	var content web.Buffer
	if _, err := io.Copy(&content, body); err != nil {
		return failure(values, "the body could not be read: %v", err)
	}
	if a.ReturnContent {
		values.Set("content", value.Text(content.Bytes()))
	}
	if isJSON {
		if parsed, err := value.ParseJSON(content.Bytes()); err == nil {
			values.Set("json", parsed)
		}
	}
	return nil
}

var redirectRules = map[string]web.Redirects{
	"all": web.FollowAll, "yes": web.FollowAll, "safe": web.FollowSafe, "none": web.FollowNone, "no": web.FollowNone,
}
