package plugins

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/musterfleet/muster/proto/link"
)

// A package, whether archived or installed, holds the manifest, bin/OS-ARCH for
// each platform, resources/NAME.yml for each custom resource, and perhaps a
// README.md and a LICENSE.
const (
	binaryDir   = "bin/"
	resourceDir = "resources/"
)

func binaryFile(platform link.Platform) string { return binaryDir + platform.String() }
func resourceFile(name string) string          { return resourceDir + name + ".yml" }

// isPackageFile admits no name that could lead out of a package.
func isPackageFile(name string) bool {
	if platform, ok := strings.CutPrefix(name, binaryDir); ok {
		_, err := parsePlatform(platform)
		return err == nil
	}
	_, isResource := resourceName(name)
	return isResource || name == ManifestFile || name == "README.md" || name == "LICENSE"
}

func resourceName(file string) (string, bool) {
	name := strings.TrimSuffix(strings.TrimPrefix(file, resourceDir), ".yml")
	return name, isWord(name) && file == resourceFile(name)
}

func thisPlatform() link.Platform { return link.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH} }

func parsePlatform(text string) (link.Platform, error) {
	system, processor, _ := strings.Cut(text, "-")
	if !isWord(system) || processor == "" || !isWord("x"+processor) {
		return link.Platform{}, fmt.Errorf("%q is not a platform; write GOOS-GOARCH, as in linux-arm64", text)
	}
	return link.Platform{OS: system, Arch: processor}, nil
}

// ParsePlatforms reads each OS-ARCH.
func ParsePlatforms(texts []string) (platforms []link.Platform, _ error) {
	for _, text := range texts {
		platform, err := parsePlatform(text)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, platform)
	}
	return platforms, nil
}
