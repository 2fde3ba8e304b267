package console

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"mime"
	"path"
)

//go:embed static
var static embed.FS

// assets are served under a digest of them all, so that browsers may keep them for good.
type assets struct{ version string }

func (a *assets) load() error {
	names, err := fs.Glob(static, "static/*")
	digest := sha256.New()
	for i := 0; err == nil && i < len(names); i++ {
		var content []byte
		content, err = static.ReadFile(names[i])
		digest.Write(content)
	}
	a.version = hex.EncodeToString(digest.Sum(nil)[:6])
	return err
}

func (a *assets) url(name string) string { return "/static/" + a.version + "/" + name }

func (v *visit) asset() error {
	name := v.r.PathValue("name")
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		return errNoPage
	}
	if v.r.PathValue("version") == v.assets.version {
		v.w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	v.w.Header().Set("Content-Type", mime.TypeByExtension(path.Ext(name)))
	_, _ = v.w.Write(content) // The browser may have gone.
	return nil
}
