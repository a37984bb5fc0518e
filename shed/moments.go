package shed

// moments give the mean and the variance of some numbers.
type moments struct{ n, sum, squares float64 }

func (m *moments) add(x float64) {
	m.n++
	m.sum += x
	m.squares += x * x
}

func (m *moments) mean() float64 { return m.sum / m.n }

func (m *moments) variance() float64 { return max(m.squares/m.n-m.mean()*m.mean(), 0) }

// relativeVariance is the variance over the square of the mean.
func (m *moments) relativeVariance() float64 { return m.variance() / (m.mean() * m.mean()) }
