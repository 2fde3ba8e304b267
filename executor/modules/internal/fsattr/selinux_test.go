package fsattr

import "testing"

func TestOnlySomeMountsTakeLabels(t *testing.T) {
	const mounts = "24 1 254:0 / / rw,relatime shared:1 - ext4 /dev/vda rw,seclabel\n" +
		"90 24 0:44 / /mnt/nfs rw,relatime shared:50 - nfs4 127.0.0.1:/srv rw,vers=4.1\n"
	for device, want := range map[string]bool{"254:0": true, "0:44": false, "0:4": true} {
		if got := mountTakesLabels(mounts, device); got != want {
			t.Errorf("%s takes labels: %t", device, got)
		}
	}
}
