// Package net holds the modules that talk to other machines.
package net

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"syscall"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/checksum"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// webArgs gives [web.Args] a name beside [fsattr.Args].
type webArgs = web.Args

// failure words an error exactly as playbooks know it.
func failure(values *value.Map, format string, args ...any) *module.Failure {
	return &module.Failure{Message: fmt.Sprintf(format, args...), Values: values}
}

func seconds(n int) time.Duration { return time.Duration(min(n, 1<<31-1)) * time.Second }

func elapsed(since time.Time) value.Int { return value.Int(time.Since(since).Seconds()) }

func newHeader(headers map[string]string) http.Header {
	header := http.Header{}
	for name, text := range headers {
		header.Set(name, text)
	}
	return header
}

// askIfModified lets the server spare the transfer of what old already holds, unless forced.
func askIfModified(header http.Header, old fsattr.Info, force bool) {
	if force {
		header.Set("Cache-Control", "no-cache")
	} else if old.Is(syscall.S_IFREG) {
		header.Set("If-Modified-Since", time.Unix(old.Mtim.Unix()).UTC().Format(http.TimeFormat))
	}
}

// fileName is what a download is called in a directory. The server has a say, so it is only ever a base name.
func fileName(response *web.Response) string {
	_, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	return baseName(cmp.Or(parameters["filename"], response.URL.Path))
}

func baseName(name string) string {
	_, name = path.Split(name)
	if name == "" || name == "." || name == ".." {
		return "index.html"
	}
	return name
}

func nameInURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return baseName(parsed.Path)
}

func copyOf(body io.Reader) func(context.Context, io.Writer) error {
	return func(_ context.Context, w io.Writer) error {
		_, err := io.Copy(w, body)
		return err
	}
}

// transfer is a body whose failure, unlike that of the disk, comes with the task's return values.
type transfer struct {
	body   io.Reader
	values *value.Map
}

func (t transfer) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = failure(t.values, "the download broke off: %v", err)
	}
	return n, err
}

// planContent writes held to the file, unless it is there already.
func planContent(
	ctx context.Context, node *module.Node, file *replace.File, held *io.SectionReader,
) (module.Plan, error) {
	file.Fill = scratch.From(held)
	if file.Old.Is(syscall.S_IFREG) && file.Old.Size == held.Size() {
		before, beforeErr := checksum.Of(ctx, "sha256", replace.From(file.Old.Path))
		after, afterErr := checksum.Of(ctx, "sha256", file.Fill)
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return module.Plan{}, err
		} else if before == after {
			return planAttributes(ctx, file)
		}
	}
	return planWrite(node, file)
}

func planWrite(node *module.Node, file *replace.File) (module.Plan, error) {
	plan, err := file.Plan(node)
	dir := replace.Parent(file.Old.Path)
	if parent, _ := fsattr.ObserveTarget(dir); err == nil && parent.State() != fsattr.Directory {
		return plan, plan.FailsWithout(module.Missing{
			Err:       failure(nil, "Destination %s does not exist", dir),
			Path:      dir,
			What:      "directory " + dir,
			Tolerated: true,
		})
	}
	return plan, err
}

func planAttributes(ctx context.Context, file *replace.File) (module.Plan, error) {
	changes, err := file.Wanted.Compare(ctx, file.Old)
	return changes.Plan(), err
}

// observeDest refuses what a download must not replace, such as a device.
func observeDest(path string) (fsattr.Info, error) {
	info, err := fsattr.ObserveTarget(path)
	if err == nil && info.Exists() && !info.Is(syscall.S_IFREG) && info.State() != fsattr.Directory {
		err = fmt.Errorf("dest %s is neither a regular file nor a directory", path)
	}
	return info, err
}
