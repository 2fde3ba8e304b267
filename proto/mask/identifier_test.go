package mask

import (
	"strings"
	"testing"
)

func TestAnIdentifierGivesPiecesOnlyOfWhatLooksRandom(t *testing.T) {
	const header, key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI", "OMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	for _, c := range []struct{ secret, other, piece string }{
		{"shop.c9akciq32xyz.eu-west-1.rds.amazonaws.com", "b.c9aaaaaaaaaa.eu-west-1.rds.amazonaws.com", "c9akciq32xyz"},
		{
			"arn:aws:iam::123456789012:role/shop-production-deployer",
			"arn:aws:iam::999999999999:role/other aws iam role /opt/shop-production-web", "",
		},
		{header[12:] + key, header + "Bbbbbbbbbbbbbbbb", key[10:30]},
		{"cn=admin,dc=example,dc=com", "uid=bob,dc=example,dc=com", ""},
		{header + key + " al@desk.example.com", header + "Bbbbbbbbbbbbbbbb bob@desk.example.com", key[10:30]},
	} {
		for _, secret := range []string{c.secret, "A=1\nID=" + c.secret} {
			s := setOf(secret)
			if got := s.Hide(c.other + " | " + c.secret); got != c.other+" | "+Placeholder {
				t.Errorf("with %q, Hide gives %q", secret, got)
			}
			if c.piece != "" && s.Hide(c.piece) != Placeholder {
				t.Errorf("with %q, %q shows", secret, c.piece)
			}
		}
	}
}

func TestLooksLikeToken(t *testing.T) {
	const tokens = "Kt7Yp2Qw9Zx4Lm8Nb3 9f8e7d6c-5b4a-3928-1706-f5e4d3c2b1a0"
	const names = "myAppDbUserNameForTests oauth2ProxyS3Url k8s_s3_ec2_k3s_key db.c9a7k2q3x1.example.com"
	for keys, want := range map[string]bool{tokens: true, names: false} {
		for key := range strings.FieldsSeq(keys) {
			if LooksLikeToken(key) != want {
				t.Errorf("LooksLikeToken(%q) = %v", key, !want)
			}
		}
	}
}
