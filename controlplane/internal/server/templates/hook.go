package templates

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/forge"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// Webhooks in both directions carry these headers.
const (
	timestampHeader = "X-Muster-Timestamp"
	signatureHeader = "X-Muster-Signature"
)

const (
	// HookRoute and TeamHookRoute are where [Service.ServeHook] belongs.
	HookRoute     = "POST /hooks/{template}"
	TeamHookRoute = "POST /hooks/{team}/{template}"
	largestHook   = 256 << 10
	// hookWindow is how far a request's time may be from the server's.
	hookWindow = 5 * time.Minute
)

var (
	errUnsigned = status.Error(codes.Unauthenticated, "there is no such webhook, or the signature is wrong")
	errReplayed = status.Error(codes.AlreadyExists, "this request has been received before")
)

func sign(secret, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return "sha256=" + hex.EncodeToString(mac.Sum(nil))
}

func (s *Service) signingSecret(ctx context.Context, name string) (string, error) {
	found, err := load(ctx, s.store.Reader, KindCredential, name)
	if err != nil {
		return "", err
	}
	credential, err := s.reveal(ctx, find(found.GetCredentials(), name))
	return credential.GetSecret(), err
}

// ServeHook launches a template for whoever can sign for it.
func (s *Service) ServeHook(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	launched, err := s.hook(w, r.WithContext(authz.InTeam(r.Context(), r.PathValue("team"))))
	code := http.StatusAccepted
	reply := map[string]string{"rollout": launched.GetId(), "url": s.linkTo(launched)}
	result := "launched"
	if reason, ignored := errors.AsType[forge.Ignored](err); ignored {
		code = http.StatusOK // A forge turns off a webhook that keeps failing.
		reply = map[string]string{"ignored": string(reason)}
		result = "ignored"
	} else if err != nil {
		fault, meant := status.FromError(err)
		if !meant {
			s.log.Error("a webhook launched nothing", "error", err)
			fault = status.New(codes.Internal, "the server met a fault; its log has the cause")
		}
		code = authz.HTTPStatus(fault.Code())
		reply = map[string]string{"error": fault.Message()}
		result = "refused"
	}
	s.received.WithLabelValues(result).Inc()
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(reply) // The sender may have gone.
}

func (s *Service) hook(w http.ResponseWriter, r *http.Request) (*apiv1.Rollout, error) {
	if r.Header.Get(signatureHeader) == "" && forge.Sent(r.Header) {
		return s.push(w, r)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, largestHook))
	if err != nil {
		return nil, invalid("the body must arrive whole, and have at most %d KiB", largestHook>>10)
	}
	t, err := s.verify(r, body)
	if err != nil {
		return nil, err
	}
	request, err := parseHook(body)
	if err != nil {
		return nil, err
	}
	ctx := asWebhook(r, t)
	// It counts as seen though its launch fail, or a request that was refused could be played again at a time when
	// it would not be.
	err = s.store.Tx(ctx,
		func(tx *sql.Tx) error { return s.useOnce(ctx, tx, r.Header.Get(signatureHeader), 3*hookWindow) })
	if err != nil {
		return nil, err
	}
	return s.launch(ctx, t, request, nil)
}

// asWebhook returns a context in which the launch goes on if the sender tires of waiting for git.
func asWebhook(r *http.Request, t *apiv1.Template) context.Context {
	return authz.WithCaller(context.WithoutCancel(r.Context()), authz.Caller{
		Name:    "webhook:" + t.GetName(),
		Role:    authz.Operator,
		Team:    r.PathValue("team"),
		Address: authz.HostOf(r.RemoteAddr),
	})
}

// signedFor returns the request's template if its secret fits. It tells a stranger nothing of which there are.
func (s *Service) signedFor(r *http.Request, fits func(secret string) bool) (*apiv1.Template, error) {
	t, err := loadTemplate(r.Context(), s.store.Reader, r.PathValue("template"))
	if status.Code(err) == codes.NotFound || err == nil && t.GetWebhook() == "" {
		return nil, errUnsigned
	} else if err != nil {
		return nil, err
	}
	secret, err := s.signingSecret(r.Context(), t.GetWebhook())
	if status.Code(err) == codes.Unknown {
		return nil, err
	}
	if err != nil || secret == "" || !fits(secret) {
		return nil, errUnsigned
	}
	return t, nil
}

func (s *Service) verify(r *http.Request, body []byte) (*apiv1.Template, error) {
	timestamp := r.Header.Get(timestampHeader)
	t, err := s.signedFor(r, func(secret string) bool {
		return hmac.Equal([]byte(r.Header.Get(signatureHeader)), []byte(sign(secret, timestamp, body)))
	})
	if err != nil {
		return nil, err
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || s.trail.Now().Sub(time.Unix(seconds, 0)).Abs() > hookWindow {
		return nil, status.Errorf(codes.Unauthenticated,
			"%s must be the time now, to within five minutes, in seconds since 1970", timestampHeader)
	}
	return t, nil
}

// useOnce refuses a signature that is still remembered.
func (s *Service) useOnce(ctx context.Context, tx *sql.Tx, signature string, memory time.Duration) error {
	now := s.trail.Now()
	_, err := tx.ExecContext(ctx, `DELETE FROM webhook_signatures WHERE expires_at < $1`, store.At(now))
	if err != nil {
		return err
	}
	fresh, err := store.Changed(tx.ExecContext(ctx,
		`INSERT INTO webhook_signatures (signature, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, signature,
		store.At(now.Add(memory))))
	if err == nil && !fresh {
		return errReplayed
	}
	return err
}

func parseHook(body []byte) (*apiv1.LaunchTemplateRequest, error) {
	request := &apiv1.LaunchTemplateRequest{Answers: map[string]string{}}
	if len(bytes.TrimSpace(body)) == 0 {
		return request, nil
	}
	malformed := invalid(`the body must be empty, or JSON such as {"answers": {"release": "42"}, "why_run": false}`)
	parsed, _ := value.ParseJSON(body)
	fields, isMap := parsed.(*value.Map)
	if !isMap {
		return nil, malformed
	}
	for name, v := range fields.All() {
		if truth, isBool := v.(value.Bool); name == "why_run" && isBool {
			request.WhyRun = bool(truth)
		} else if name != "answers" || v.Kind() != value.KindMap {
			return nil, malformed
		}
	}
	var written struct{ Answers map[string]json.RawMessage }
	if json.Unmarshal(body, &written) != nil {
		return nil, malformed
	}
	answers := fields.Map("answers")
	for name, v := range answers.All() {
		switch v.Kind() {
		case value.KindList, value.KindMap:
			return nil, invalid("the answer to %.40q must be text, a number, true or false", name)
		case value.KindFloat: // Release 2.10 is not 2.1.
			request.Answers[name] = string(written.Answers[name])
		default:
			request.Answers[name] = answers.Text(name)
		}
	}
	return request, nil
}
