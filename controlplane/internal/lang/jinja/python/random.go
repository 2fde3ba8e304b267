package python

import (
	"crypto/sha512"
	"math/big"
	"math/bits"
)

const stateWords, shiftWords = 624, 397

// Random is the Mersenne Twister, seeded and drawn from as Python's random.Random is.
type Random struct {
	state [stateWords]uint32
	next  int
}

// TextSeed is the number that Python makes of a text seed.
func TextSeed(text string) *big.Int {
	digest := sha512.Sum512([]byte(text))
	return new(big.Int).SetBytes(append([]byte(text), digest[:]...))
}

// NewRandom returns a generator for a seed, whose sign does not matter.
func NewRandom(seed *big.Int) *Random {
	data := seed.Bytes()
	key := make([]uint32, max(1, (len(data)+3)/4))
	for i := range data {
		key[i/4] |= uint32(data[len(data)-1-i]) << (8 * (i % 4))
	}
	r := &Random{next: stateWords}
	state, i := &r.state, 1
	spread := func(at int) uint32 { return state[at-1] ^ state[at-1]>>30 }
	advance := func() {
		i++
		if i == stateWords {
			state[0], i = state[stateWords-1], 1
		}
	}
	state[0] = 19650218
	for at := 1; at < stateWords; at++ {
		state[at] = 1812433253*spread(at) + uint32(at)
	}
	for step := range max(stateWords, len(key)) {
		state[i] = (state[i] ^ spread(i)*1664525) + key[step%len(key)] + uint32(step%len(key))
		advance()
	}
	for range stateWords - 1 {
		state[i] = (state[i] ^ spread(i)*1566083941) - uint32(i)
		advance()
	}
	state[0] = 1 << 31
	return r
}

func (r *Random) word() uint32 {
	if r.next == stateWords {
		for i := range r.state {
			y := r.state[i]&(1<<31) | r.state[(i+1)%stateWords]&^(1<<31)
			r.state[i] = r.state[(i+shiftWords)%stateWords] ^ y>>1 ^ y&1*0x9908b0df
		}
		r.next = 0
	}
	y := r.state[r.next]
	r.next++
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// Below returns a number from 0 up to n, which must be positive.
func (r *Random) Below(n int) int {
	for size := bits.Len(uint(n)); ; {
		drawn := 0
		for done := 0; done < size; done += 32 {
			drawn |= int(r.word()>>max(0, 32-(size-done))) << done
		}
		if drawn < n {
			return drawn
		}
	}
}

// BelowBig is [Random.Below] for a number of any size.
func (r *Random) BelowBig(n *big.Int) *big.Int {
	for size := n.BitLen(); ; {
		drawn := new(big.Int)
		for done := 0; done < size; done += 32 {
			part := big.NewInt(int64(r.word() >> max(0, 32-(size-done))))
			drawn.Or(drawn, part.Lsh(part, uint(done)))
		}
		if drawn.Cmp(n) < 0 {
			return drawn
		}
	}
}
