package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/proto/action"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	unknownName = "no_such_offer"

	errNothingToCall = inapplicable("it offers no action, filter, test or lookup")
	errNoRequests    = inapplicable("no call with made-up arguments asked for anything")
)

// eachOffer tries the offers that a stream can carry, up to the first that fails.
// When try finds all of them inapplicable, so is the rule.
func (t *trial) eachOffer(try func(action.Offer) error) error {
	var verdict error = errNothingToCall
	for _, offer := range t.description.Offers {
		if offer.Kind == action.KindModule {
			continue
		}
		err := try(offer)
		if err != nil && !errors.As(err, new(inapplicable)) {
			return fmt.Errorf("the %s %s: %w", offer.Kind, offer.Name, err)
		}
		if verdict != nil {
			verdict = err
		}
	}
	return verdict
}

// answersCalls admits an error, since arguments that fit a schema may still make no sense.
func (t *trial) answersCalls(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		c, err := t.complete(ctx, goodStart(offer))
		if err != nil || c.failed() {
			return err
		}
		_, isFlag := c.outcome.GetValue().GetOf().(*valuev1.Value_Flag)
		switch {
		case offer.Kind == action.KindAction && c.outcome.GetResult() == nil:
			return errors.New("its Outcome has neither a result nor an error")
		case offer.Kind == action.KindFilter && c.outcome.GetResult() != nil:
			return errors.New("its Outcome has a result in place of a value")
		case offer.Kind == action.KindTest && !isFlag:
			return errors.New("its value is not a flag")
		case offer.Kind == action.KindLookup && c.outcome.GetValue().GetList() == nil:
			return errors.New("its value is not a list")
		}
		return nil
	})
}

func (t *trial) asksProperly(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		c, err := t.complete(ctx, goodStart(offer))
		if err != nil {
			return err
		}
		if len(c.asked) == 0 {
			return errNoRequests
		}
		return c.misuse
	})
}

func (t *trial) takesRefusals(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		c, err := t.begin(ctx, goodStart(offer))
		if err != nil {
			return err
		}
		defer c.close()
		c.answer = refusal
		if err := c.finish(); err != nil || len(c.asked) > 0 {
			return err
		}
		return errNoRequests
	})
}

func (t *trial) takesAliases(ctx context.Context) error {
	const errNoAliases = inapplicable("no call that succeeded has a required argument with an alias")
	hasAliases := func(field value.Field) bool { return field.Required && len(field.Aliases) > 0 }
	return t.eachOffer(func(offer action.Offer) error {
		if !slices.ContainsFunc(offer.Schema.Fields, hasAliases) {
			return errNoAliases
		}
		plain, err := t.complete(ctx, goodStart(offer))
		if err != nil {
			return err
		}
		if plain.failed() {
			return errNoAliases
		}
		for _, field := range offer.Schema.Fields {
			if hasAliases(field) {
				err = errors.Join(err, t.takesAliasesOf(ctx, offer, field))
			}
		}
		return err
	})
}

func (t *trial) takesAliasesOf(ctx context.Context, offer action.Offer, field value.Field) error {
	for _, alias := range field.Aliases {
		args := goodArguments(offer.Schema).Set(alias, sample(field, field.Type))
		args.Delete(field.Name)
		c, err := t.complete(ctx, startOf(offer, args))
		if err != nil {
			return err
		}
		if c.failed() {
			return fmt.Errorf("it succeeds with %q, and fails with its alias %q", field.Name, alias)
		}
	}
	return nil
}

func (t *trial) refusesBadArguments(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		if offer.Kind != action.KindAction {
			// muster checks their arguments, but not their input.
			return t.survivesOddInput(ctx, offer)
		}
		for _, bad := range mistakes(offer.Schema) {
			if err := t.mustFail(ctx, startOf(offer, bad.args)); err != nil {
				return fmt.Errorf("%s, %w", bad.what, err)
			}
		}
		return nil
	})
}

func (t *trial) survivesOddInput(ctx context.Context, offer action.Offer) error {
	for _, input := range oddInputs() {
		start := goodStart(offer)
		setInput(start, input)
		if _, err := t.complete(ctx, start); err != nil {
			return fmt.Errorf("given %s, %w", value.Repr(input), err)
		}
	}
	return nil
}

func (t *trial) mustFail(ctx context.Context, start *pluginv1.Start) error {
	c, err := t.complete(ctx, start)
	if err == nil && !c.failed() {
		return errors.New("it succeeded")
	}
	return err
}

func unknownStart() *pluginv1.Start {
	return startOf(action.Offer{Kind: action.KindFilter, Name: unknownName}, nil)
}

func (t *trial) refusesUnknownNames(ctx context.Context) error {
	names := []string{unknownName}
	for _, offer := range t.description.Offers {
		names = append(names, offer.Name)
	}
	for _, name := range names {
		for _, kind := range []action.Kind{action.KindAction, action.KindFilter, action.KindTest, action.KindLookup} {
			if _, offered := t.description.Find(kind, name); offered {
				continue
			}
			if err := t.mustFail(ctx, startOf(action.Offer{Kind: kind, Name: name}, nil)); err != nil {
				return fmt.Errorf("asked for the %s %s, %w", kind, name, err)
			}
		}
	}
	return nil
}

func (t *trial) takesLargeMessages(ctx context.Context) error {
	// A process that has grown so large would be slow to exit.
	defer t.discard()
	const envelope = 1 << 10
	start := unknownStart()
	start.Input = &valuev1.Value{Of: &valuev1.Value_Binary{Binary: make([]byte, t.limits.messageSize-envelope)}}
	// Moving so much is slow on a busy machine, whatever the plugin does.
	patient := &trial{subject: t.subject, plugin: t.plugin}
	patient.subject.CallTime = max(t.subject.CallTime, t.limits.cleanUp)
	_, err := patient.complete(ctx, start)
	return err
}
