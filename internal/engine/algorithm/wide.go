package algorithm

import "math/bits"

// wide is an unsigned 128-bit integer. A count times a period needs 95 bits.
type wide struct{ hi, lo uint64 }

// mul multiplies two numbers that are not negative.
func mul(a, b int64) wide {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return wide{hi, lo}
}

func (a wide) add(b wide) wide {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	hi, _ := bits.Add64(a.hi, b.hi, carry)
	return wide{hi, lo}
}

// sub is a − b, or 0 if b is larger.
func (a wide) sub(b wide) wide {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	hi, borrow := bits.Sub64(a.hi, b.hi, borrow)
	if borrow != 0 {
		return wide{}
	}
	return wide{hi, lo}
}

func (a wide) less(b wide) bool {
	_, borrow := bits.Sub64(a.lo, b.lo, 0)
	_, borrow = bits.Sub64(a.hi, b.hi, borrow)
	return borrow != 0
}

func (a wide) min(b wide) wide {
	if b.less(a) {
		return b
	}
	return a
}

func (a wide) isZero() bool { return a.hi|a.lo == 0 }

func (a wide) float() float32 { return float32(float64(a.hi)*(1<<64) + float64(a.lo)) }

// divMod is a / d rounded down, and the remainder. The quotient must fit in 63 bits. Only a
// forged state has a larger one, and the check keeps that from causing a panic.
func (a wide) divMod(d int64) (quotient, remainder int64) {
	if a.hi >= uint64(d) {
		return MaxUsed, 0
	}
	q, r := bits.Div64(a.hi, a.lo, uint64(d))
	return int64(q), int64(r)
}

// divCeil is a / d rounded up. The quotient is often a wait, so it stops just below Never.
func (a wide) divCeil(d int64) int64 {
	const most = int64(Never - 1)
	a = a.add(wide{lo: uint64(d - 1)})
	if a.hi >= uint64(d) {
		return most
	}
	q, _ := bits.Div64(a.hi, a.lo, uint64(d))
	return int64(min(q, uint64(most)))
}
