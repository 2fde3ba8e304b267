package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// realVault is a Vault in development mode, behind TLS with an authority of its own.
type realVault struct {
	*workspace
	program, address string
}

const rootToken, storedPassword = "example-root-7710", "example-stored-3391"

func startVault(t *testing.T) *realVault {
	t.Helper()
	v := &realVault{workspace: newWorkspace(t, nil), program: needProgram(t, "vault")}
	listen := heldAddress(t)
	v.address = "https://" + listen
	v.write("server.hcl", "disable_clustering = true\n")
	startUntilCleanup(t, v.command(v.program, "server", "-dev-tls", "-dev-tls-cert-dir", v.dir, "-dev-no-store-token",
		"-dev-root-token-id", rootToken, "-dev-listen-address", listen, "-config", "server.hcl"))
	v.env = append(v.env, "VAULT_ADDR="+v.address, "VAULT_CACERT="+v.path("vault-ca.pem"), "VAULT_TOKEN="+rootToken)
	eventually(t, "Vault takes a secret", func() bool {
		return v.command(v.program, "kv", "put", "secret/shop/db", "password="+storedPassword).Run() == nil
	})
	v.write("shop.hcl", `path "secret/data/shop/*" { capabilities = ["read"] }`)
	v.do("policy", "write", "shop", "shop.hcl")
	return v
}

func (v *realVault) do(args ...string) string {
	v.t.Helper()
	return strings.TrimSpace(v.run(0, v.program, args...))
}

func (v *realVault) appRole() (roleID, secretID string) {
	v.do("auth", "enable", "approle")
	v.do("write", "auth/approle/role/shop", "token_policies=shop")
	return v.do("read", "-field=role_id", "auth/approle/role/shop/role-id"),
		v.do("write", "-f", "-field=secret_id", "auth/approle/role/shop/secret-id")
}

// jwt returns a token that the role shop takes, at the path ci.
func (v *realVault) jwt() string {
	public, private, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKIXPublicKey(public)
	v.write("jwt.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	v.do("auth", "enable", "-path=ci", "jwt")
	v.do("write", "auth/ci/config", "jwt_validation_pubkeys=@jwt.pem", "jwt_supported_algs=EdDSA")
	v.do("write", "auth/ci/role/shop", "role_type=jwt", "user_claim=sub", "bound_subject=ci", "token_policies=shop")
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"ci","iat":%d,"exp":%d}`, time.Now().Unix(), time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg":"EdDSA"}`)) + "." + encode(claims)
	return signed + "." + encode(ed25519.Sign(private, []byte(signed)))
}

// lookUp has three hosts read a reference, and copy it to the file got.
func lookUp(t *testing.T, code int, reference string, environment ...string) (output, got string) {
	t.Helper()
	w := newWorkspace(t, map[string]string{"got": "", "play.yml": `
- hosts: all
  gather_facts: false
  vars: {secret: "{{ lookup('secret_store', '` + reference + `') }}"}
  tasks:
    - debug: {msg: "read {{ secret }}"}
    - copy: {content: "{{ secret }}", dest: got, mode: "0600"}
`})
	w.env = append(w.env, environment...)
	return w.run(code, "muster", "run", "-i", "a,b,c", "-c", "local", "play.yml"), w.read("got")
}

func TestTheLookupReadsARealVault(t *testing.T) {
	t.Parallel()
	v := startVault(t)
	v.do("secrets", "enable", "-path=old/kv", "-version=1", "kv")
	v.do("kv", "put", "old/kv/db", "password="+storedPassword)
	v.write("jwt", v.jwt()+"\n")
	roleID, secretID := v.appRole()
	at := []string{"VAULT_ADDR=" + v.address, "VAULT_CACERT=" + v.path("vault-ca.pem")}
	asRole := append([]string{"VAULT_ROLE_ID=" + roleID, "VAULT_SECRET_ID=" + secretID}, at...)
	asRoot := append([]string{"VAULT_TOKEN=" + rootToken}, at...)
	// This token serves two requests: one for the mount's version, and one for the secret.
	twice := v.do("token", "create", "-field=token", "-policy=shop", "-use-limit=2")

	const password = "secret/shop/db#password"
	for _, c := range []struct {
		reference   string
		environment []string
	}{
		{password, append([]string{"VAULT_TOKEN=" + twice}, at...)},
		{password, asRole},
		{password, append([]string{"VAULT_ROLE=shop", "VAULT_JWT_FILE=" + v.path("jwt"), "VAULT_LOGIN_PATH=ci"}, at...)},
		{"old/kv/db#password", asRoot},
	} {
		output, got := lookUp(t, 0, c.reference, c.environment...)
		wantAll(t, output, "read $REDACTED$")
		wantAll(t, got, storedPassword)
	}

	refused := func(want, reference string, environment ...string) {
		t.Helper()
		output, _ := lookUp(t, 2, reference, environment...)
		wantAll(t, output, want)
		wantNone(t, output, storedPassword, rootToken, secretID)
	}
	refused("refuses to read old/kv/db", "old/kv/db#password", asRole...)
	refused("refuses the login", password, append(asRole, "VAULT_SECRET_ID=example-wrong-1180")...)
	refused("leave out data/", "secret/data/shop/db#password", asRole...)
	refused("has no secret at secret/shop/other", "secret/shop/other#password", asRole...)
	refused("only password", "secret/shop/db#pasword", asRole...)
	refused("not trusted", password, asRoot[:2]...)
	refused("set VAULT_ADDR", password)
	v.do("operator", "seal")
	refused("is sealed", password, asRoot...)
}

// Vault has namespaces only in its paid edition, so a stand-in shows that one is named.
func TestTheLookupNamesItsNamespaceAndGivesUpOnASlowStore(t *testing.T) {
	t.Parallel()
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Vault-Namespace") != "shop" {
			<-r.Context().Done()
			return
		}
		fmt.Fprintf(w, `{"data": {"password": %q}}`, storedPassword)
	}))
	defer store.Close()
	at := []string{"BAO_ADDR=" + store.URL, "BAO_TOKEN=" + rootToken}
	_, got := lookUp(t, 0, "kv/db#password", append(at, "BAO_NAMESPACE=shop")...)
	wantAll(t, got, storedPassword)
	output, _ := lookUp(t, 2, "kv/db#password", append(at, "VAULT_CLIENT_TIMEOUT=200ms")...)
	wantAll(t, output, "did not answer within 200ms")
}

func TestATemplateReadsItsSecretsFromARealVaultAtLaunch(t *testing.T) {
	t.Parallel()
	v := startVault(t)
	v.do("kv", "put", "secret/shop/ansible", "password=example-vault-5502", "key=example-lookup-6613")
	roleID, secretID := v.appRole()
	f := newRolloutFleet(t, "a", map[string]string{
		"group_vars/all.yml": "vaulted: example-vaulted-7724\n",
		"site.yml": webPlay + blockedTask + `
    - shell: echo $VALUES | tee $OUT/values
      environment: {VALUES: "{{ password }} {{ vaulted }} {{ lookup('secret_store', 'secret/shop/ansible#key') }}"}
`})
	f.state.write("plain", "example-vault-5502")
	f.state.write("secret-id", secretID)
	f.run(0, "muster", "vault", "encrypt", "--vault-password-file", f.state.path("plain"), "group_vars/all.yml")
	f.apply(fmt.Sprintf(`
credentials:
  - name: vault
    kind: secret_store
    store: {address: %q, login: approle, authorities: %q, timeout: 30s}
    user: %s
    secret: {file: secret-id}
  - {name: ansible, kind: vault_password, from: "vault:secret/shop/ansible#password"}
projects: [{name: site, upload: $PROJECT}]
groups: [{name: prod, secrets: {password: {from: "vault:secret/shop/db#password"}}}]
templates: [{name: site, project: site, playbook: site.yml, groups: [prod], credentials: [ansible, vault], stream: true}]
`, v.address, v.read("vault-ca.pem"), roleID))
	wantAll(t, f.run(0, "muster", "group", "show", "prod"), "vault:secret/shop/db#password")
	wantAll(t, f.run(1, "muster", "credential", "delete", "vault"), "use the credential vault")

	// The worker that goes on after a restart sees the new value, so the server has kept none.
	id := f.launch("site")
	f.awaitOut("a", "began")
	killAndWait(f.server)
	v.do("kv", "put", "secret/shop/db", "password=example-rotated-8835")
	f.put("go", "")
	f.startServer()
	f.await(id, "succeeded")
	f.wantOut("values", "example-rotated-8835 example-vaulted-7724 example-lookup-6613")
	shown := f.rollout(0, "logs", id)
	wantAll(t, shown, "a | $REDACTED$ $REDACTED$ $REDACTED$")
	wantNone(t, shown+f.stored(), storedPassword, "example-rotated", "example-lookup", "example-vault-5502", secretID)

	f.run(0, "muster", "group", "set", "prod", "--secret-from", "password=vault:secret/bank/db#password")
	wantAll(t, f.run(1, "muster", "template", "launch", "site"), "the secret password",
		"refuses to read secret/bank/db")
	v.do("operator", "seal")
	wantAll(t, f.run(1, "muster", "template", "launch", "site"), "is sealed")
	if listed := f.rollout(0, "list"); strings.Count(listed, "\n") != 2 {
		t.Errorf("a launch that was refused has left a rollout:\n%s", listed)
	}
}
