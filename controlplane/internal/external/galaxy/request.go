package galaxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"syscall"
	"time"
)

// A request is tried again after pauses that double, for about half a minute in all.
const (
	maxRetries = 6
	firstPause = time.Second / 2
	// maxPause bounds what a server may ask for.
	maxPause = time.Minute
)

var errUnauthorized = errors.New("check the server's token")

// transientError is a failure that may pass.
type transientError struct {
	error
	// retryAfter is the server's header of that name.
	retryAfter string
}

func (e transientError) Unwrap() error { return e.error }

func isOutage(err error) bool {
	_, transient := errors.AsType[transientError](err)
	return transient
}

// pause returns how long to wait before a retry, of which the first has the number 0.
func (e transientError) pause(retry int) time.Duration {
	if seconds, err := strconv.ParseUint(e.retryAfter, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxPause)
	}
	if date, err := http.ParseTime(e.retryAfter); err == nil {
		return min(max(time.Until(date), 0), maxPause)
	}
	usual := firstPause << retry
	return usual*3/4 + rand.N(usual/2) // Clients that were refused together must not return together.
}

// silenceError says how long a server was waited for.
type silenceError time.Duration

func (e silenceError) Error() string { return "there was no answer for " + time.Duration(e).String() }

// persist repeats try while it fails in a way that may pass.
func (a *api) persist(ctx context.Context, try func() error) error {
	for retry := 0; ; retry++ {
		err := try()
		transient, is := errors.AsType[transientError](err)
		_, silent := errors.AsType[silenceError](err) // Each of these has taken a whole timeout.
		if !is || ctx.Err() != nil {
			return err
		}
		if retry == maxRetries || silent && retry > 0 {
			return fmt.Errorf("%w, after %d tries", err, retry+1)
		}
		if retry == 0 {
			a.warn("%s; trying again", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(transient.pause(retry)):
		}
	}
}

// get hands read the body of the reply, and does so again if that breaks off.
func (a *api) get(ctx context.Context, address string, read func(io.Reader) error) error {
	try := func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		if err := a.authorize(request); err != nil {
			return err
		}
		return a.send(request, read)
	}
	return a.persist(ctx, func() error {
		hadAccess := a.access != ""
		err := try()
		if hadAccess && errors.Is(err, errUnauthorized) { // The access token may have ended before its time.
			a.access = ""
			err = try()
		}
		return err
	})
}

// send gives up on a server that is silent for too long, however long the whole reply takes.
func (a *api) send(request *http.Request, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(request.Context())
	defer cancel(nil)
	silence := time.AfterFunc(a.timeout, func() { cancel(silenceError(a.timeout)) })
	defer silence.Stop()
	response, err := a.client.Do(request.WithContext(ctx))
	_, silent := errors.AsType[silenceError](err)
	if silent || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return transientError{error: err}
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	address := request.URL.Redacted()
	refusal := fmt.Errorf("%s answers %s", address, response.Status)
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		return read(watchedBody{response.Body, silence, a.timeout})
	case code == http.StatusNotFound:
		return fmt.Errorf("%s was %w", address, errNotFound)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%w; %w", refusal, errUnauthorized)
	case code == http.StatusTooManyRequests || code >= http.StatusInternalServerError:
		return transientError{error: refusal, retryAfter: response.Header.Get("Retry-After")}
	}
	return refusal
}

type watchedBody struct {
	body    io.Reader
	silence *time.Timer
	timeout time.Duration
}

func (b watchedBody) Read(into []byte) (int, error) {
	b.silence.Reset(b.timeout)
	n, err := b.body.Read(into)
	if err != nil && err != io.EOF {
		err = transientError{error: err}
	}
	return n, err
}
