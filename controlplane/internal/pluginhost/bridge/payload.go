package bridge

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed launcher.py
var launcher string

const coreUtils = "ansible.module_utils"

// payload is a Python module with all that it imports from Ansible, collections and the project.
type payload struct {
	bridge *Bridge
	main   string
	// withCore is false when only the module's own side is of interest.
	withCore bool
	// files holds the sources by their paths in the zip.
	files map[string]string
	seen  map[string]bool
	// common is the digest of the files that every module gets. Those with the same share a warm interpreter.
	common string
}

func (b *Bridge) gather(importName, text string, withCore bool) *payload {
	p := &payload{bridge: b, main: importName, withCore: withCore, files: map[string]string{}, seen: map[string]bool{}}
	if withCore {
		p.need(coreUtils + ".basic")
		// Recent releases import parts of this package by computed names.
		core := b.pluginDir(builtin, "module_utils")
		_ = filepath.WalkDir(
			filepath.Join(core, "_internal"),
			func(file string, _ fs.DirEntry, _ error) error { // Older ones have none.
				if name, isPython := strings.CutSuffix(strings.TrimPrefix(file, core), ".py"); isPython {
					p.need(coreUtils + strings.ReplaceAll(strings.TrimSuffix(name, "/__init__"), "/", "."))
				}
				return nil
			},
		)
		p.common = p.digest()
	}
	p.add(importName, text, false)
	return p
}

func (p *payload) digest() string {
	digest := sha256.New()
	fmt.Fprintln(digest, p.bridge.version())
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		fmt.Fprintf(digest, "%q %d\n%s", name, len(p.files[name]), p.files[name])
	}
	return hex.EncodeToString(digest.Sum(nil))
}

func (p *payload) add(name, text string, isPackage bool) {
	file := strings.ReplaceAll(name, ".", "/")
	if isPackage {
		file += "/__init__"
	}
	p.files[file+".py"] = text
	for _, imported := range importsIn(text, strings.ReplaceAll(path.Dir(file), "/", ".")) {
		p.need(imported)
	}
}

var collectionUtils = regexp.MustCompile(`^ansible_collections\.(\w+\.\w+)\.plugins\.module_utils(?:\.(.+))?$`)

// need adds a name and the packages above it. What is not found is the module's to cope with, or no module at all.
func (p *payload) need(name string) {
	collection := builtin
	relative := strings.TrimPrefix(name, coreUtils+".")
	if match := collectionUtils.FindStringSubmatch(name); match != nil {
		collection, relative = match[1], match[2]
	} else if relative == name {
		return
	}
	if p.seen[name] {
		return
	}
	p.seen[name] = true
	p.need(name[:strings.LastIndexByte(name, '.')])
	var dirs []string
	if collection == builtin {
		dirs = p.bridge.plugins().moduleUtils
	}
	if dir := p.bridge.pluginDir(collection, "module_utils"); dir != "" && (p.withCore || collection != builtin) {
		dirs = append(slices.Clip(dirs), dir)
	}
	for _, dir := range dirs {
		for _, ending := range []string{"/__init__.py", ".py"} {
			if file := filepath.Join(dir, strings.ReplaceAll(relative, ".", "/")) + ending; isFile(file) {
				p.add(name, p.bridge.source(file), ending != ".py")
				return
			}
		}
	}
	if collection == builtin && !p.withCore {
		return
	}
	moved, _ := p.bridge.route(collection, "module_utils", relative)
	if moved.redirect != "" { // One that was removed fails to import.
		target := moved.redirect
		if other, short := split(target); !strings.HasPrefix(target, "ansible_collections.") {
			target = "ansible_collections." + other + ".plugins.module_utils." + short
		}
		p.add(name, fmt.Sprintf("import sys\nimport %s as moved\nsys.modules[__name__] = moved\n", target), true)
	}
}

// zip gives the same bytes for the same sources, so a node keeps it from run to run.
func (p *payload) zip() ([]byte, error) {
	p.files["__main__.py"] = fmt.Sprintf("%s\nlaunch(%q)\n", launcher, p.main)
	p.files["common.sha256"] = p.common
	p.files["ansible/__init__.py"] = fmt.Sprintf("__version__ = %q\n", p.bridge.version())
	for _, file := range slices.Collect(maps.Keys(p.files)) {
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			p.files[dir+"/__init__.py"] += ""
		}
	}
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		w, err := archive.Create(name)
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(w, p.files[name]); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

func (p *payload) noLogNames() (names []string) {
	for _, text := range p.files {
		names = append(names, noLogNamesIn(text)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
