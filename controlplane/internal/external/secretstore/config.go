package secretstore

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"
)

// DefaultTimeout bounds one read, with its login.
const DefaultTimeout = 10 * time.Second

// Config says where a store is, and how to log in: with a token, an AppRole or a JWT.
type Config struct {
	Address   string
	Namespace string
	// Authorities are the certificates to trust in place of the system's, in PEM.
	Authorities string
	Timeout     time.Duration

	Token            string
	RoleID, SecretID string
	Role, JWT        string
	// LoginPath is where the AppRole or JWT method is mounted, if not under its own name.
	LoginPath string
}

// FromEnvironment reads the variables that Vault's and OpenBao's own commands take, and those for a login.
// Each secret may instead be in a file, which the variable of its name with _FILE names.
func FromEnvironment(getenv func(name string) string) (Config, error) {
	get := func(name string) string { return cmp.Or(getenv("VAULT_"+name), getenv("BAO_"+name)) }
	var faults []error
	secret := func(name string) string {
		path := get(name + "_FILE")
		if path == "" || get(name) != "" {
			return get(name)
		}
		text, err := os.ReadFile(path)
		if err != nil {
			faults = append(faults, fmt.Errorf("VAULT_%s_FILE: %w", name, err))
		}
		return strings.TrimSpace(string(text))
	}
	c := Config{
		Address: get("ADDR"), Namespace: get("NAMESPACE"), Token: secret("TOKEN"),
		RoleID: secret("ROLE_ID"), SecretID: secret("SECRET_ID"), Role: get("ROLE"), JWT: secret("JWT"),
		LoginPath: get("LOGIN_PATH"),
	}
	if path := get("CACERT"); path != "" {
		authorities, err := os.ReadFile(path)
		if err != nil {
			faults = append(faults, fmt.Errorf("VAULT_CACERT: %w", err))
		}
		c.Authorities = string(authorities)
	}
	if text := get("CLIENT_TIMEOUT"); text != "" {
		timeout, err := time.ParseDuration(text)
		if err != nil {
			timeout, err = time.ParseDuration(text + "s")
		}
		if err != nil || timeout <= 0 {
			faults = append(faults, fmt.Errorf("VAULT_CLIENT_TIMEOUT is %q, and must be a duration such as 10s", text))
		}
		c.Timeout = timeout
	}
	return c, errors.Join(faults...)
}

func (c Config) check() error {
	switch {
	case c.Address == "":
		return errors.New("no secret store is named; set VAULT_ADDR")
	case c.Token == "" && c.RoleID == "" && c.JWT == "":
		return errors.New("there is no login for the secret store; " +
			"set VAULT_TOKEN, or VAULT_ROLE_ID and VAULT_SECRET_ID, or VAULT_ROLE and VAULT_JWT")
	}
	return CheckAddress(c.Address)
}

// CheckAddress says what is wrong with the address of a store.
func CheckAddress(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return errors.New("the address of the secret store must be a URL such as https://vault.example.com:8200")
	}
	return nil
}
