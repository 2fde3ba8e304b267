package accounts

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"
)

const (
	shortestPassword = 10
	longestPassword  = 1024
	// costFormat begins a hash in the PHC string format. A salt and the digest follow.
	costFormat = "$argon2id$v=19$m=%d,t=%d,p=1$"
	memoryKiB  = 19 << 10
	passes     = 2
)

func checkPassword(password string) error {
	if utf8.RuneCountInString(password) < shortestPassword || len(password) > longestPassword {
		return invalid(errors.New("a password has from 10 to 1,024 characters"))
	}
	return nil
}

func (p *Service) derive(ctx context.Context, password string, salt []byte, memory, time uint32) (string, error) {
	select {
	case p.hashing <- struct{}{}:
		defer func() { <-p.hashing }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	// Keyboards differ in how they spell an accent.
	digest := argon2.IDKey([]byte(norm.NFC.String(password)), salt, time, memory, 1, 32)
	encode := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf(costFormat, memory, time) + encode(salt) + "$" + encode(digest), nil
}

func (p *Service) hashPassword(ctx context.Context, password string) (string, error) {
	if err := checkPassword(password); err != nil {
		return "", err
	}
	salt := make([]byte, 16)
	rand.Read(salt)
	return p.derive(ctx, password, salt, memoryKiB, passes)
}

// matches takes as long for an empty hash, so that the time does not tell which accounts there are.
func (p *Service) matches(ctx context.Context, password, hash string) (bool, error) {
	var rest string
	memory := uint32(memoryKiB)
	time := uint32(passes)
	_, _ = fmt.Sscanf(hash, costFormat+"%s", &memory, &time, &rest)
	encoded, _, _ := strings.Cut(rest, "$")
	salt, _ := base64.RawStdEncoding.DecodeString(encoded)
	derived, err := p.derive(ctx, password, salt, memory, time)
	return err == nil && subtle.ConstantTimeCompare([]byte(derived), []byte(hash)) == 1, err
}
