package execstream

import (
	"crypto/sha256"
	"io"
	"os"
	"strings"
)

// Binary is a program that can be sent to a node.
type Binary struct {
	Path   string
	SHA256 []byte
	Size   int64
}

// ReadBinary measures the file at path.
func ReadBinary(path string) (Binary, error) {
	file, err := os.Open(path)
	if err != nil {
		return Binary{}, err
	}
	defer file.Close()
	digest := sha256.New()
	size, err := io.Copy(digest, file)
	return Binary{Path: path, SHA256: digest.Sum(nil), Size: size}, err
}

// Platform is an operating system and a processor, as GOOS and GOARCH spell them.
type Platform struct{ OS, Arch string }

func (p Platform) String() string { return p.OS + "-" + p.Arch }

// parsePlatform reads the output of `uname -sm`. A node wrote it, and it ends
// up in a file name, so only letters and digits are kept.
func parsePlatform(uname string) Platform {
	system, machine, _ := strings.Cut(strings.ToLower(uname), " ")
	plain := func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}
	platform := Platform{strings.Map(plain, system), strings.Map(plain, machine)}
	switch platform.Arch {
	case "x8664":
		platform.Arch = "amd64"
	case "aarch64":
		platform.Arch = "arm64"
	case "i386", "i486", "i586", "i686":
		platform.Arch = "386"
	case "armv6l", "armv7l", "armv8l":
		platform.Arch = "arm"
	case "loongarch64":
		platform.Arch = "loong64"
	}
	return platform
}
