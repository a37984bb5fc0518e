package main

func Example() {
	main()
	// Output:
	// alice: allowed, 2 left
	// alice: allowed, 1 left
	// alice: allowed, 0 left
	// alice: refused, retry in 1m0s
	// bob: allowed, 2 left
}
