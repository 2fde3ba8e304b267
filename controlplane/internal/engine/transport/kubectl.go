package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/value"
)

// podUser is the name under which kubectl finds the credentials that variables give.
const podUser = "muster-variables"

// podOptions is the part of a [Target] that only kubectl reads.
type podOptions struct {
	// arguments come before `exec`.
	arguments words
	// environment holds NAME=value, for kubectl itself.
	environment words
	container   string
	// A configuration is given by its path, or as JSON.
	configPath, configText    string
	token, username, password string
}

func readKubectl(v *variables) Target {
	// Each option has variables of Ansible, and beneath them of the environment.
	var arguments []string
	option := func(flag, fallback string, names ...string) {
		if text := v.text(fallback, names...); text != "" {
			arguments = append(arguments, flag+"="+text)
		}
	}
	option("--namespace", os.Getenv("K8S_AUTH_NAMESPACE"), "ansible_kubectl_namespace")
	option("--context", os.Getenv("K8S_AUTH_CONTEXT"), "ansible_kubectl_context")
	option("--server", cmp.Or(os.Getenv("K8S_AUTH_SERVER"), os.Getenv("K8S_AUTH_HOST")),
		"ansible_kubectl_server", "ansible_kubectl_host")
	option("--client-certificate", os.Getenv("K8S_AUTH_CERT_FILE"),
		"ansible_kubectl_client_cert", "ansible_kubectl_cert_file")
	option("--client-key", os.Getenv("K8S_AUTH_KEY_FILE"), "ansible_kubectl_client_key", "ansible_kubectl_key_file")
	option("--certificate-authority", os.Getenv("K8S_AUTH_SSL_CA_CERT"),
		"ansible_kubectl_ca_cert", "ansible_kubectl_ssl_ca_cert")
	verify := v.text(os.Getenv("K8S_AUTH_VERIFY_SSL"), "ansible_kubectl_validate_certs", "ansible_kubectl_verify_ssl")
	if given := v.convert(verify, value.TypeBool, "ansible_kubectl_validate_certs"); given != nil {
		arguments = append(arguments, "--insecure-skip-tls-verify="+strconv.FormatBool(!value.Truthy(given)))
	}

	extra := v.arguments(os.Getenv("K8S_AUTH_EXTRA_ARGS"), "ansible_kubectl_extra_args")
	pod := podOptions{
		arguments:   wordsOf(append(arguments, extra.list()...)...),
		environment: v.environment("ansible_kubectl_local_env_vars"),
		container:   v.text(os.Getenv("K8S_AUTH_CONTAINER"), "ansible_kubectl_container"),
		configPath:  os.Getenv("K8S_AUTH_KUBECONFIG"),
		token:       v.secret(cmp.Or(os.Getenv("K8S_AUTH_API_KEY"), os.Getenv("K8S_AUTH_TOKEN")), podTokenNames...),
		username:    v.text(os.Getenv("K8S_AUTH_USERNAME"), "ansible_kubectl_user", "ansible_kubectl_username"),
		password:    v.secret(os.Getenv("K8S_AUTH_PASSWORD"), podPasswordNames...),
	}
	switch config := v.first("ansible_kubectl_config", "ansible_kubectl_kubeconfig").(type) {
	case nil:
	case *value.Map:
		pod.configText = string(value.JSONFormat{}.Append(nil, config))
	default:
		pod.configPath = value.String(config)
	}
	name := cmp.Or(v.text(os.Getenv("K8S_AUTH_POD"), "ansible_kubectl_pod"), v.text(v.host.Name, "ansible_host"))
	if name == "" || strings.HasPrefix(name, "-") {
		v.fail("%q cannot be the name of a pod; correct ansible_kubectl_pod", name)
	}
	return Target{
		Address:        name,
		Program:        "kubectl",
		CacheDirectory: v.cacheDirectory(),
		ConnectTimeout: v.host.Login.ConnectTimeout,
		pod:            pod,
	}
}

// dialPod hands secrets to kubectl in private files, since every local user can read its arguments.
// The files are gone once the stream is up.
func (p *Pool) dialPod(ctx context.Context, target Target) (*execstream.Client, error) {
	pod := target.pod
	arguments := pod.arguments.list()
	environment := pod.environment.list()
	dir, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	if pod.configText != "" {
		pod.configPath = filepath.Join(dir, "config")
		if err := os.WriteFile(pod.configPath, []byte(pod.configText), 0o600); err != nil {
			return nil, err
		}
	}
	if pod.token+pod.username+pod.password != "" {
		paths, err := pod.writeCredentials(filepath.Join(dir, "credentials"))
		if err != nil {
			return nil, err
		}
		arguments = append(arguments, "--user="+podUser)
		environment = append(environment, "KUBECONFIG="+paths)
	} else if pod.configPath != "" {
		arguments = append(arguments, "--kubeconfig="+pod.configPath)
	}

	arguments = append(arguments, "exec", "-i", target.Address)
	if pod.container != "" {
		arguments = append(arguments, "--container="+pod.container)
	}
	return p.launchThrough(ctx, target, append(arguments, "--"), environment)
}

// writeCredentials writes a configuration that holds only [podUser].
// It returns the KUBECONFIG that joins it to the one which kubectl would have read.
func (o podOptions) writeCredentials(path string) (string, error) {
	if slices.ContainsFunc(o.arguments.list(), isKubeconfigFlag) { // kubectl would then read no other file.
		return "", errors.New("--kubeconfig in ansible_kubectl_extra_args cannot go with a token or a password; " +
			"set ansible_kubectl_kubeconfig instead")
	}
	if o.configPath != "" {
		if _, err := os.Stat(o.configPath); err != nil { // Of several files, kubectl passes over the missing.
			return "", fmt.Errorf("ansible_kubectl_kubeconfig: %w", err)
		}
	}
	user := map[string]string{"token": o.token, "username": o.username, "password": o.password}
	data, err := json.Marshal(map[string]any{
		"apiVersion": "v1",
		"kind":       "Config",
		"users":      []any{map[string]any{"name": podUser, "user": user}},
	})
	if err != nil {
		return "", err
	}
	paths := cmp.Or(o.configPath, o.getenv("KUBECONFIG"), filepath.Join(o.getenv("HOME"), ".kube", "config"))
	return paths + string(filepath.ListSeparator) + path, os.WriteFile(path, data, 0o600)
}

func isKubeconfigFlag(argument string) bool { return strings.HasPrefix(argument, "--kubeconfig") }

// getenv returns a variable as kubectl would get it.
func (o podOptions) getenv(name string) string {
	for _, pair := range o.environment.list() {
		if text, found := strings.CutPrefix(pair, name+"="); found {
			return text
		}
	}
	return os.Getenv(name)
}
