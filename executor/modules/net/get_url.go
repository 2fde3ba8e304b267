package net

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/checksum"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type getURLArgs struct {
	URL       string            `arg:"url,required" doc:"An http, https or file URL."`
	Dest      string            `arg:"dest,required,path" doc:"The file. In a directory it takes the name that the server or the URL gives it."`
	Checksum  string            `arg:"checksum" exclusive:"checksum" doc:"ALGORITHM:DIGEST, or ALGORITHM:URL of a list of sums. A file that matches is not downloaded, and a download that does not is never installed."`
	SHA256Sum string            `arg:"sha256sum" exclusive:"checksum" doc:"The digest for sha256, as older roles write it."`
	Force     bool              `arg:"force" default:"false" doc:"Download every time. The file is still replaced only if it differs."`
	Backup    bool              `arg:"backup" default:"false" doc:"Keep the old content beside the file, under a name with a timestamp."`
	Headers   map[string]string `arg:"headers" doc:"More headers. Those whose names say that they are credentials become secrets."`
	Username  string            `arg:"url_username" alias:"username" doc:"The user, for basic or digest authentication."`
	Password  string            `arg:"url_password,secret" alias:"password" doc:"That user's password."`
	Timeout   int               `arg:"timeout" default:"10" doc:"Seconds of silence after which to give up."`
	TempDir   string            `arg:"tmp_dest,path" doc:"Where a download waits to be compared with the file. A new file is written beside dest."`
	webArgs
	fsattr.Args
}

// GetURL returns the get_url module.
func GetURL() module.Module {
	return module.New("get_url", planGetURL).Documented(module.Doc{
		Summary: "Download a file to the node.",
		Examples: `- get_url:
    url: https://example.org/app-1.4.tar.gz
    dest: /opt/app.tar.gz
    checksum: sha256:https://example.org/SHA256SUMS
`,
		Returns: []module.Return{
			{
				Name: "dest",
				Type: value.TypeText,
				Doc:  "The file, with its mode, owner, group, uid, gid, size and state beside it.",
			},
			{Name: "url", Type: value.TypeText, Doc: "The URL."},
			{
				Name: "status_code",
				Type: value.TypeInt,
				Doc:  "The server's status, if it was asked, or -1 if it did not answer.",
			},
			{Name: "checksum_src", Type: value.TypeText, Doc: "The SHA-1 of the download. md5sum has its MD5."},
			{Name: "checksum_dest", Type: value.TypeText, Doc: "The SHA-1 of the file before."},
			{Name: "backup_file", Type: value.TypeText, Doc: "Where the old content was saved, if it was."},
			{Name: "elapsed", Type: value.TypeInt, Doc: "The seconds that it took."},
		},
	})
}

// download is one call of get_url.
type download struct {
	getURLArgs
	node    *module.Node
	request web.Request
	file    replace.File
	// digest is what the content must have under algorithm, if anything.
	algorithm, digest string
	values            *value.Map
}

func planGetURL(ctx context.Context, node *module.Node, args getURLArgs) (plan module.Plan, err error) {
	began := time.Now()
	d := &download{
		getURLArgs: args,
		node:       node,
		values:     value.NewMap(16).Set("url", value.Text(args.URL)).Set("dest", value.Text(args.Dest)),
	}
	d.values.Set("checksum_dest", value.Null{}).Set("checksum_src", value.Null{}).Set("elapsed", value.Int(0))
	d.request = web.Request{
		Args:     args.webArgs,
		URL:      args.URL,
		Username: args.Username,
		Password: args.Password,
		Header:   newHeader(args.Headers),
		Timeout:  seconds(args.Timeout),
	}
	d.file.Backup = args.Backup
	d.file.Wanted, err = args.Resolve(ctx, node)
	if err != nil {
		return plan, err
	}
	if err := d.readChecksum(ctx); err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, args.Dest); err != nil {
		return plan, err
	}
	d.file.Old, err = observeDest(args.Dest)
	if err != nil {
		return plan, err
	}
	plan, err = d.plan(ctx)
	if err != nil {
		return plan, err
	}
	return d.file.Wanted.Require(plan.Reporting(func(applied bool) (*value.Map, error) {
		if applied && d.values.Text("status_code") == "200" {
			for _, pair := range [][2]string{{"checksum_src", "sha1"}, {"md5sum", "md5"}} {
				sum, _ := checksum.Of(ctx, pair[1], replace.From(d.file.Old.Path)) // Its mode may shut us out.
				d.values.Set(pair[0], value.Text(sum))
			}
		}
		if d.file.StagedPath != "" { // As in Ansible, it is gone by now.
			d.values.Set("src", value.Text(d.file.StagedPath))
		}
		if d.file.BackupPath != "" {
			d.values.Set("backup_file", value.Text(d.file.BackupPath))
		}
		return fsattr.Describe(ctx, node, d.file.Old.Path, d.values.Set("elapsed", elapsed(began))), nil
	}), true)
}

func (d *download) plan(ctx context.Context) (module.Plan, error) {
	old := d.file.Old
	switch {
	case old.State() == fsattr.Directory, old.Exists() && d.digest == "":
		return d.planByDownloading(ctx)
	case old.Exists():
		sum, err := checksum.Of(ctx, d.algorithm, replace.From(old.Path))
		switch {
		case err != nil:
			return module.Plan{}, err
		case sum == d.digest && d.Force:
			return d.planByDownloading(ctx)
		case sum == d.digest:
			d.values.Set("msg", value.Text("file already exists"))
			return planAttributes(ctx, &d.file)
		}
		d.noteOld(ctx)
	}
	// The file is known to differ, so the download waits until the plan is applied.
	askIfModified(d.request.Header, fsattr.Info{}, d.Force || old.Exists())
	d.file.Fill = func(ctx context.Context, w io.Writer) error {
		response, err := d.ask(ctx)
		if err != nil {
			return err
		}
		defer response.Close()
		return d.verified(response)(ctx, w)
	}
	return planWrite(d.node, &d.file)
}

func (d *download) noteOld(ctx context.Context) {
	if sum, err := checksum.Of(ctx, "sha1", replace.From(d.file.Old.Path)); err == nil {
		d.values.Set("checksum_dest", value.Text(sum))
	}
}

func (d *download) planByDownloading(ctx context.Context) (plan module.Plan, err error) {
	askIfModified(d.request.Header, d.file.Old, d.Force)
	response, err := d.ask(ctx)
	if err != nil {
		return plan, err
	}
	defer response.Close()
	if response.Status == http.StatusNotModified {
		return planAttributes(ctx, &d.file)
	}
	if d.file.Old.State() == fsattr.Directory {
		dest := filepath.Join(d.Dest, fileName(response))
		d.file.Old, err = fsattr.Observe(dest)
		if err != nil {
			return plan, err
		}
		d.values.Set("dest", value.Text(dest))
	}
	temp, _ := d.node.LookupEnv("TMPDIR")
	held, err := scratch.Hold(ctx, cmp.Or(d.TempDir, temp), d.verified(response))
	if err != nil {
		return plan, err
	}
	d.noteOld(ctx)
	return planContent(ctx, d.node, &d.file, held)
}

// ask fails unless the server has the file, or says that the old one is current.
func (d *download) ask(ctx context.Context) (*web.Response, error) {
	response, err := d.request.Do(ctx, d.node)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx),
			error(failure(d.values.Set("status_code", value.Int(-1)), "Request failed: %v", err)))
	}
	d.values.Set("status_code", value.Int(response.Status))
	if response.Status != http.StatusOK &&
		(response.Status != http.StatusNotModified || !d.file.Old.Exists() ||
			d.request.Header.Get("If-Modified-Since") == "") {
		response.Close()
		return nil, failure(d.values.Set("response", value.Text(response.Message())), "Request failed")
	}
	d.values.Set("msg", value.Text(response.Message()))
	return response, nil
}

func (d *download) verified(response *web.Response) func(context.Context, io.Writer) error {
	body := transfer{response.Body, d.values}
	if d.digest == "" {
		return copyOf(body)
	}
	return func(ctx context.Context, w io.Writer) error {
		sum, err := checksum.Of(ctx, d.algorithm, copyOf(io.TeeReader(body, w)))
		if err == nil && sum != d.digest {
			return failure(d.values, "The checksum for %s did not match %s; it was %s.", d.values.Text("dest"),
				d.digest, sum)
		}
		return err
	}
}

func (d *download) readChecksum(ctx context.Context) error {
	if d.SHA256Sum != "" {
		d.Checksum = "sha256:" + d.SHA256Sum
	}
	if d.Checksum == "" {
		return nil
	}
	algorithm, digest, found := strings.Cut(d.Checksum, ":")
	if !found {
		return failure(d.values, "The checksum parameter has to be in format <algorithm>:<checksum>")
	}
	d.algorithm = strings.ToLower(algorithm)
	hash, err := checksum.New(d.algorithm)
	if err != nil {
		return err
	}
	digest = strings.TrimSpace(digest)
	if strings.Contains(digest, "://") {
		list, err := d.requestFor(digest).Read(ctx, d.node)
		if err != nil {
			return err
		}
		digest, found = listedSum(string(list), nameInURL(d.URL))
		if !found {
			return failure(d.values, "Unable to find a checksum for file '%s' in '%s'", nameInURL(d.URL),
				web.Redact(d.Checksum[len(algorithm)+1:]))
		}
	}
	d.digest = strings.ToLower(strings.NewReplacer(" ", "", ":", "", "-", "").Replace(digest))
	if raw, err := hex.DecodeString(d.digest); err != nil || len(raw) != hash.Size() {
		return failure(d.values, "The checksum format is invalid: %s needs %d hexadecimal digits", d.algorithm,
			2*hash.Size())
	}
	return nil
}

// requestFor asks for the list of sums, with the credentials only if it is on the download's host.
func (d *download) requestFor(address string) web.Request {
	request := d.request
	request.URL = address
	own, _ := url.Parse(d.URL)
	other, _ := url.Parse(address)
	if own == nil || other == nil || own.Scheme != other.Scheme || own.Host != other.Host {
		request = request.Anonymous()
	}
	return request
}

var (
	gnuSum = regexp.MustCompile(`^([[:xdigit:]]+)\s+\*?(.+)$`)
	bsdSum = regexp.MustCompile(`^[\w-]+ ?\((.+)\) ?= ?([[:xdigit:]]+)$`)
)

// listedSum reads the output of sha256sum and its kin, or a digest alone.
func listedSum(list, name string) (string, bool) {
	list = strings.TrimPrefix(list, "\ufeff")
	if len(strings.Fields(list)) == 1 {
		return strings.TrimSpace(list), true
	}
	for line := range strings.Lines(list) {
		line = strings.TrimSpace(line)
		match := gnuSum.FindStringSubmatch(line)
		if match != nil && strings.TrimPrefix(path.Clean(match[2]), "/") == name {
			return match[1], true
		} else if match := bsdSum.FindStringSubmatch(line); match != nil && path.Clean(match[1]) == name {
			return match[2], true
		}
	}
	return "", false
}
