// Package bundle reads a plugin as it is stored: its manifest, its files, and the lock file that pins them.
package bundle

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/musterfleet/muster/proto/execstream"
)

// A package, whether archived or installed, holds the manifest, bin/OS-ARCH for
// each platform, resources/NAME.yml for each custom resource, and perhaps a
// README.md and a LICENSE.
const (
	BinaryDir   = "bin/"
	ResourceDir = "resources/"
)

// BinaryFile names the binary for a platform, within a package.
func BinaryFile(platform execstream.Platform) string { return BinaryDir + platform.String() }

// ResourceFile names a custom resource's file, within a package.
func ResourceFile(name string) string { return ResourceDir + name + ".yml" }

// IsPackageFile admits no name that could lead out of a package.
func IsPackageFile(name string) bool {
	if platform, ok := strings.CutPrefix(name, BinaryDir); ok {
		_, err := parsePlatform(platform)
		return err == nil
	}
	_, isResource := resourceName(name)
	return isResource || name == ManifestFile || name == "README.md" || name == "LICENSE"
}

func resourceName(file string) (string, bool) {
	name := strings.TrimSuffix(strings.TrimPrefix(file, ResourceDir), ".yml")
	return name, IsWord(name) && file == ResourceFile(name)
}

// ThisPlatform is the control plane's.
func ThisPlatform() execstream.Platform {
	return execstream.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH}
}

func parsePlatform(text string) (execstream.Platform, error) {
	system, processor, _ := strings.Cut(text, "-")
	if !IsWord(system) || processor == "" || !IsWord("x"+processor) {
		return execstream.Platform{}, fmt.Errorf("%q is not a platform; write GOOS-GOARCH, as in linux-arm64", text)
	}
	return execstream.Platform{OS: system, Arch: processor}, nil
}

// ParsePlatforms reads each OS-ARCH.
func ParsePlatforms(texts []string) (platforms []execstream.Platform, _ error) {
	for _, text := range texts {
		platform, err := parsePlatform(text)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, platform)
	}
	return platforms, nil
}
