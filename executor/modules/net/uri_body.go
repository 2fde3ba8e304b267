package net

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// body returns what the request carries, and sets its type in header.
func (a uriArgs) body(ctx context.Context, node *module.Node, header http.Header) (*io.SectionReader, error) {
	kind := map[string]string{
		"json": "application/json", "form-urlencoded": "application/x-www-form-urlencoded",
	}[a.BodyFormat]
	if kind == "" && (a.Body != nil || a.Src != "") { // What Python's client says of any body.
		kind = "application/x-www-form-urlencoded"
	}
	if kind != "" && header.Get("Content-Type") == "" {
		header.Set("Content-Type", kind)
	}
	var data []byte
	var err error
	switch structured := a.Body != nil && a.Body.Kind() != value.KindText && a.Body.Kind() != value.KindBytes; {
	case node.Content() != nil:
		temp, _ := node.LookupEnv("TMPDIR")
		return scratch.Hold(ctx, temp, node.Content().CopyTo)
	case a.Src != "":
		return scratch.Open(ctx, a.Src)
	case a.BodyFormat == "form-multipart":
		data, err = multipartBody(a.Body, header)
	case a.Body == nil:
	case !structured:
		data = bytesOf(a.Body)
	case a.BodyFormat == "form-urlencoded":
		data, err = formBody(a.Body)
	default:
		data = value.JSONFormat{ASCII: true}.Append(nil, a.Body)
	}
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), err
}

func bytesOf(v value.Value) []byte {
	text, _ := value.Convert(v, value.TypeText)
	return []byte(text.(value.Text))
}

// formBody takes a map or a list of pairs. A list as a value repeats the name, and null leaves it out.
func formBody(body value.Value) ([]byte, error) {
	malformed := errors.New("failed to parse body as form_urlencoded: it must be text, a map or a list of pairs")
	var entries []value.Entry
	switch body := body.(type) {
	case *value.Map:
		entries = body.Entries()
	case value.List:
		for _, item := range body {
			pair, _ := item.(value.List)
			if len(pair) != 2 {
				return nil, malformed
			}
			entries = append(entries, value.Entry{Key: pair[0], Value: pair[1]})
		}
	default:
		return nil, malformed
	}
	var fields []string
	for _, entry := range entries {
		items, isList := entry.Value.(value.List)
		if !isList {
			items = value.List{entry.Value}
		}
		for _, item := range items {
			if !value.IsNull(item) {
				fields = append(fields,
					url.QueryEscape(value.String(entry.Key))+"="+url.QueryEscape(string(bytesOf(item))))
			}
		}
	}
	return []byte(strings.Join(fields, "&")), nil
}

func multipartBody(body value.Value, header http.Header) ([]byte, error) {
	form, isMap := body.(*value.Map)
	if !isMap {
		return nil, errors.New("failed to parse body as form-multipart: it must be a map")
	}
	var out bytes.Buffer
	parts := multipart.NewWriter(&out)
	for _, name := range slices.Sorted(slices.Values(form.Names())) {
		field, _ := form.Get(name)
		partHeader, content, err := formPart(name, field)
		if err != nil {
			return nil, fmt.Errorf("failed to parse body as form-multipart: %s: %w", name, err)
		}
		part, _ := parts.CreatePart(partHeader) // A buffer takes everything.
		_, _ = part.Write(content)
	}
	header.Set("Content-Type", parts.FormDataContentType())
	err := parts.Close()
	return out.Bytes(), err
}

// formPart takes text, or a map of filename, content, mime_type and multipart_encoding.
func formPart(name string, field value.Value) (header textproto.MIMEHeader, content []byte, err error) {
	disposition := fmt.Sprintf(`form-data; name="%s"`,
		strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A").Replace(name))
	header = textproto.MIMEHeader{"Content-Disposition": {disposition}, "Content-Type": {"text/plain"}}
	part, isMap := field.(*value.Map)
	if !isMap {
		return header, bytesOf(field), nil
	}
	filename := part.Text("filename")
	if filename != "" {
		header.Set("Content-Disposition", multipart.FileContentDisposition(name,
			strings.NewReplacer("\r", "", "\n", "").Replace(filepath.Base(filename))))
	}
	kind := cmp.Or(part.Text("mime_type"), mime.TypeByExtension(filepath.Ext(filename)), "application/octet-stream")
	if strings.ContainsAny(kind, "\r\n") {
		return nil, nil, errors.New("mime_type must be one line")
	}
	header.Set("Content-Type", kind)
	if given, ok := part.Get("content"); ok {
		return header, bytesOf(given), nil
	} else if sent, ok := part.Get("_file"); ok {
		content = bytesOf(sent)
	} else if filename == "" {
		return nil, nil, errors.New("at least one of filename or content must be provided")
	} else {
		content, err = os.ReadFile(filename)
		if err != nil {
			return nil, nil, err
		}
	}
	switch encoding := part.Text("multipart_encoding"); encoding {
	case "7or8bit":
	case "", "base64":
		header.Set("Content-Transfer-Encoding", "base64")
		lines := slices.Collect(slices.Chunk(base64.StdEncoding.AppendEncode(nil, content), 76))
		content = append(bytes.Join(lines, []byte("\r\n")), "\r\n"...)
	default:
		return nil, nil, fmt.Errorf("multipart_encoding must be base64 or 7or8bit, not %q", encoding)
	}
	return header, content, nil
}
