package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var usual = Tolerance{Rise: true, Least: 0.25}

func flat(before, after float64, points int) []Series {
	return []Series{{
		Name:   "host",
		Before: slices.Repeat([]float64{before}, points),
		After:  slices.Repeat([]float64{after}, points),
	}}
}

func TestVerdicts(t *testing.T) {
	fall := Tolerance{Fall: true, Least: 0.25}
	both := Tolerance{Rise: true, Fall: true, Least: 0.25}
	absolute := Tolerance{Rise: true, Least: 0.01, Absolute: true}
	for name, c := range map[string]struct {
		wave, control []Series
		tolerance     Tolerance
		want          Verdict
	}{
		"doubled":                  {flat(1, 2, 6), flat(1, 1, 6), usual, Worse},
		"always worse":             {flat(9, 9, 6), flat(1, 1, 6), usual, NoWorse},
		"doubled with the others":  {flat(2, 4, 6), flat(1, 2, 6), usual, NoWorse},
		"by less than matters":     {flat(1, 1.2, 6), flat(1, 1, 6), usual, NoWorse},
		"better":                   {flat(2, 1, 6), flat(1, 1, 6), usual, NoWorse},
		"fallen":                   {flat(2, 1, 6), flat(1, 1, 6), fall, Worse},
		"risen, which is allowed":  {flat(1, 2, 6), flat(1, 1, 6), fall, NoWorse},
		"changed":                  {flat(2, 1, 6), flat(1, 1, 6), both, Worse},
		"no errors at all":         {flat(0, 0, 6), flat(0, 0, 6), usual, NoWorse},
		"the first errors":         {flat(0, 0.001, 6), flat(0, 0, 6), usual, Worse},
		"under an absolute effect": {flat(0, 0.009, 6), flat(0, 0, 6), absolute, NoWorse},
		"over an absolute effect":  {flat(0, 0.011, 6), flat(0, 0, 6), absolute, Worse},
		"below zero":               {flat(-4, -2, 6), flat(-4, -4, 6), usual, Worse},
		"too few instants":         {flat(1, 2, 5), flat(1, 1, 5), usual, TooLittleData},
		"no control group":         {flat(1, 2, 6), nil, usual, TooLittleData},
		"no history":               {flat(math.NaN(), 2, 6), flat(1, 1, 6), usual, TooLittleData},
		"nothing since":            {flat(1, math.NaN(), 6), flat(1, 1, 6), usual, TooLittleData},
	} {
		if got := Judge(c.wave, c.control, c.tolerance, true); got.Verdict != c.want {
			t.Errorf("%s: want %d, got %+v", name, c.want, got)
		}
	}
}

func TestNoiseThatCouldHideHarmIsUnclear(t *testing.T) {
	wild := []float64{1, 90, 3, 400, 20, 0.1}
	if got := Judge([]Series{{Before: wild, After: wild}}, flat(1, 1, 6), usual, true); got.Verdict != Unclear {
		t.Errorf("got %+v", got)
	}
}

// fleet makes error rates that differ from host to host, and share a daily swing and bursts.
type fleet struct {
	// noise is the deviation of a value's logarithm, and memory how much of it lasts to the next instant.
	noise, memory float64
	// events, unless 0, is how many errors a usual host counts in one step.
	events float64
}

const (
	fleetSize   = 20
	history     = 60
	soakPoints  = 20
	stepsPerDay = 24 * 60 * 2
)

func (f fleet) draw(random *rand.Rand, waveSize, hosts int, harm float64) (wave, control []Series) {
	shared := make([]float64, history+2*soakPoints)
	phase := random.Float64() * 2 * math.Pi
	for i := range shared {
		// The day passes ten times too fast, so that the swing is steep within one soak.
		swing := 1 + 0.6*math.Sin(phase+10*2*math.Pi*float64(i)/stepsPerDay)
		shared[i] = swing * math.Exp(0.2*random.NormFloat64())
	}
	var all []Series
	for host := range hosts {
		level := math.Exp(0.5 * random.NormFloat64())
		wander := random.NormFloat64()
		values := make([]float64, len(shared))
		for i := range values {
			wander = f.memory*wander + math.Sqrt(1-f.memory*f.memory)*random.NormFloat64()
			values[i] = level * shared[i] * math.Exp(f.noise*wander)
			if host < waveSize && i >= history {
				values[i] *= harm
			}
			if f.events > 0 {
				values[i] = poisson(random, values[i]*f.events)
			}
		}
		all = append(all, Series{Before: values[:history], After: values[history:]})
	}
	return all[:waveSize], all[waveSize:]
}

func poisson(random *rand.Rand, rate float64) (count float64) {
	for sum := random.ExpFloat64(); sum < rate; sum += random.ExpFloat64() {
		count++
	}
	return count
}

// soak looks at the data as a gate does: again and again, and for up to twice the soak while they are unclear.
func soak(wave, control []Series) Verdict {
	upTo := func(group []Series, points int) (cut []Series) {
		for _, series := range group {
			cut = append(cut, Series{Before: series.Before, After: series.After[:points]})
		}
		return cut
	}
	for points := LeastPoints; points <= 2*soakPoints; points += 2 {
		final := points >= soakPoints
		verdict := Judge(upTo(wave, points), upTo(control, points), usual, final).Verdict
		if verdict == Worse || final && verdict == NoWorse {
			return verdict
		}
	}
	return Unclear
}

// A false alarm is any wave of a healthy rollout that does not pass. A bad release must fail at the canary.
func TestSeededRollouts(t *testing.T) {
	if testing.Short() {
		t.Skip("not with -short: it judges 4,500 waves")
	}
	const rollouts = 500
	for name, f := range map[string]fleet{
		"noisy":     {noise: 0.3},
		"wandering": {noise: 0.15, memory: 0.6},
		"counted":   {noise: 0.1, events: 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			alarms, caught := 0, 0
			for seed := range uint64(rollouts) {
				random := rand.New(rand.NewPCG(seed, 1))
				if soak(f.draw(random, 1, fleetSize, 1)) != NoWorse ||
					soak(f.draw(random, 5, fleetSize-1, 1)) != NoWorse {
					alarms++
				}
				if soak(f.draw(random, 1, fleetSize, 2)) == Worse {
					caught++
				}
			}
			t.Logf("of %d rollouts each: %d false alarms, %d caught", rollouts, alarms, caught)
			if alarms > rollouts/100 || caught < rollouts*95/100 {
				t.Fail()
			}
		})
	}
}
