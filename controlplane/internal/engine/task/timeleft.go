package task

import "time"

// TimeLeft is what a task has left of [Options.Timeout] on one host. Its items, its tries and the delays
// between those use it up, and a pause of the run does not. The keyword timeout is apart, and bounds each try.
type TimeLeft struct {
	// bounded is set once an attempt has found that the limit applies.
	bounded bool
	left    time.Duration
}

// take returns as much of a delay as is allowed.
func (a *TimeLeft) take(delay time.Duration) time.Duration {
	if a == nil || !a.bounded {
		return delay
	}
	delay = max(0, min(delay, a.left))
	a.left -= delay
	return delay
}

func (a *Attempt) dispatchInTimeLeft(d decider, c *caller) (ran bool, err error) {
	whole := a.env.Options.Timeout
	limit := timeoutError(whole.Seconds())
	timeLeft := a.input.TimeLeft
	if timeLeft == nil {
		timeLeft = &TimeLeft{}
	}
	if !timeLeft.bounded {
		*timeLeft = TimeLeft{bounded: true, left: whole}
	}
	if timeLeft.left > 0 {
		began := time.Now()
		ran, err = a.dispatchWithin(timeLeft.left, limit, d, c)
		timeLeft.left -= time.Since(began)
	} else {
		a.timeOut(limit, nil)
	}
	if o := a.notes.outcome; timeLeft.left <= 0 && o.Result.Has("timedout") { // No try and no item follows.
		a.notes.refused = true
		o.Last = true
	}
	return ran, err
}
