package conformance

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
)

func TestOnlyASocketInTheGivenDirectoryIsAdmitted(t *testing.T) {
	identity, err := pluginhost.NewIdentity()
	if err != nil {
		t.Fatal(err)
	}
	certificate := base64.RawStdEncoding.EncodeToString(identity.TLS.Certificates[0].Certificate[0])
	dir := t.TempDir()
	outside := filepath.Join(t.TempDir(), "socket")
	if err := os.WriteFile(outside, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(outside, dir+"/link"); err != nil {
		t.Fatal(err)
	}
	for socket, want := range map[string]string{
		outside:         "is not in $PLUGIN_UNIX_SOCKET_DIR",
		dir + "/link":   "is not in $PLUGIN_UNIX_SOCKET_DIR",
		dir + "/absent": "is not there yet",
	} {
		_, _, err := readHandshake([]string{"1", "1", "unix", socket, "grpc", certificate}, dir)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", socket, err)
		}
	}
}
