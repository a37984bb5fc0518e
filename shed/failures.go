package shed

// failures follows the part of the calls that fail, over the last few and over many.
type failures struct{ lately, usually float64 }

func (f *failures) add(hasFailed bool) {
	var x float64
	if hasFailed {
		x = 1
	}
	f.lately += (x - f.lately) / 16
	f.usually += (x - f.usually) / 1024
}

func (f *failures) haveJumped() bool { return f.lately > f.usually+0.3 }
