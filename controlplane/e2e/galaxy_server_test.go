package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// object is a piece of JSON.
type object = map[string]any

func toJSON(v any) string {
	text, _ := json.Marshal(v) // It is given only plain data.
	return string(text)
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// tarGz packs files. Content that starts with "-> " makes a link.
func tarGz(files map[string]string) string {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if target, isLink := strings.CutPrefix(files[name], "-> "); isLink {
			_ = archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target})
			continue
		}
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = archive.Write([]byte(files[name]))
	}
	_ = archive.Close()
	_ = compressed.Close() // A buffer takes all.
	return out.String()
}

func saying(text string) string { return "- debug: {msg: " + text + "}\n" }

func roleArchive(says, dependencies string) string {
	return tarGz(map[string]string{
		"wrap/meta/main.yml":  "dependencies: [" + dependencies + "]\n",
		"wrap/tasks/main.yml": saying(says),
	})
}

func collectionArchive(name, version string, needs object) string {
	const path = "roles/hello/tasks/main.yml"
	tasks := saying(name + "-" + version)
	listing := toJSON(object{
		"format": 1,
		"files": []object{
			{"name": path, "ftype": "file", "chksum_type": "sha256", "chksum_sha256": digestOf(tasks)},
		},
	})
	return tarGz(map[string]string{path: tasks, "FILES.json": listing, "MANIFEST.json": toJSON(object{
		"format":          1,
		"collection_info": object{"namespace": "acme", "name": name, "version": version, "dependencies": needs},
		"file_manifest_file": object{
			"name":          "FILES.json",
			"ftype":         "file",
			"chksum_type":   "sha256",
			"chksum_sha256": digestOf(listing),
		},
	})})
}

const galaxyToken = "galaxy-token-58213"

// galaxyCollections gives the dependencies of each release in the namespace acme. The newest web needs a base that
// does not exist.
var galaxyCollections = map[string]map[string]object{
	"web": {
		"1.2.0":     {},
		"1.10.0":    {"acme.base": ">=1.0.0,<2.0.0"},
		"1.11.0":    {"acme.base": ">=9.0.0"},
		"2.0.0-rc1": {},
	},
	"base":    {"1.0.0": {}, "1.5.0": {}, "2.0.0": {}},
	"altered": {"1.0.0": {}},
}

// startGalaxy serves the published API, v1 for roles and v3 for collections, two
// entries to a page. It wants its token. Archives come from another address, which must not see that.
func startGalaxy(t *testing.T) (url string) {
	t.Helper()
	archives := map[string]string{
		"1-1.9.0":  roleArchive("nginx-1.9", ""),
		"1-1.10.0": roleArchive("nginx-1.10", "acme.common"),
		"2-1.9.0":  roleArchive("common", ""),
		"2-1.10.0": roleArchive("common", ""),
	}
	for name, releases := range galaxyCollections {
		for version, needs := range releases {
			archives["acme-"+name+"-"+version] = collectionArchive(name, version, needs)
		}
	}
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" && strings.HasPrefix(r.UserAgent(), "Go-") {
			t.Errorf("%s was sent the Galaxy server's token", r.URL)
		}
		_, _ = w.Write([]byte(archives[strings.TrimSuffix(r.URL.Path[1:], ".tar.gz")]))
	}))
	t.Cleanup(store.Close)

	routes := http.NewServeMux()
	answer := func(pattern string, reply func(*http.Request) object) {
		routes.HandleFunc("GET "+pattern+"{$}", func(w http.ResponseWriter, r *http.Request) {
			if body := reply(r); r.Header.Get("Authorization") != "Token "+galaxyToken && pattern != "/api/" {
				http.Error(w, "{}", http.StatusUnauthorized)
			} else if body == nil {
				http.Error(w, "{}", http.StatusNotFound)
			} else {
				_, _ = w.Write([]byte(toJSON(body)))
			}
		})
	}
	answer("/api/",
		func(*http.Request) object { return object{"available_versions": object{"v1": "v1/", "v3": "v3/"}} })
	answer("/api/v1/roles/", func(r *http.Request) object {
		found := []object{}
		id := slices.Index([]string{"nginx", "common"}, r.FormValue("name"))
		if id >= 0 && r.FormValue("owner__username") == "acme" {
			found = append(found, object{
				"id":            id + 1,
				"github_user":   "acme",
				"github_repo":   r.FormValue("name"),
				"github_branch": "main",
			})
		}
		return object{"results": found}
	})
	answer("/api/v1/roles/{id}/versions/", func(r *http.Request) object {
		var releases []object
		for _, version := range []string{"1.9.0", "1.10.0"} {
			releases = append(releases, object{
				"name":         version,
				"download_url": store.URL + "/" + r.PathValue("id") + "-" + version + ".tar.gz",
			})
		}
		return object{"results": releases}
	})
	answer("/api/v3/collections/acme/{name}/",
		func(*http.Request) object { return object{"updated_at": "2026-01-01T00:00:00Z"} })
	answer("/api/v3/collections/acme/{name}/versions/", func(r *http.Request) object {
		versions := slices.Sorted(maps.Keys(galaxyCollections[r.PathValue("name")]))
		if len(versions) == 0 {
			return nil
		}
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		page, links := []object{}, object{}
		for _, version := range versions[offset:min(offset+2, len(versions))] {
			page = append(page, object{"version": version})
		}
		if offset+2 < len(versions) {
			links["next"] = fmt.Sprintf("%s?offset=%d", r.URL.Path, offset+2)
		}
		return object{"data": page, "links": links}
	})
	answer("/api/v3/collections/acme/{name}/versions/{version}/", func(r *http.Request) object {
		name := r.PathValue("name")
		version := r.PathValue("version")
		file := "acme-" + name + "-" + version
		return object{
			"href":         r.URL.Path,
			"namespace":    object{"name": "acme"},
			"collection":   object{"name": name},
			"version":      version,
			"signatures":   []object{},
			"download_url": store.URL + "/" + file + ".tar.gz",
			"metadata":     object{"dependencies": galaxyCollections[name][version]},
			"artifact":     object{"sha256": digestOf(archives[strings.Replace(file, "altered", "base", 1)])},
		}
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func galaxyConfig(t *testing.T) string {
	return "[galaxy]\nserver_list = local\n[galaxy_server.local]\nurl = " + startGalaxy(
		t) + "\ntoken = " + galaxyToken + "\n"
}
