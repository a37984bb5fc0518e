package main

func shedding() (rows []row) {
	for _, cores := range [][2]string{{"one core", "one-core"}, {"all cores", "all-cores"}} {
		for _, tenants := range [][2]string{{"1 tenant", "tenants=1"}, {"10,000 tenants", "tenants=10000"}} {
			prefix := "Shed/" + cores[1] + "/" + tenants[1]
			duration := row{label: cores[0] + ", " + tenants[0], weir: prefix + "/weir", peers: under(prefix, "vegas-lifo", "gradient2", "failsafe"), most: 100}
			allocations := duration
			allocations.unit = "allocs/op"
			allocations.most = 1
			rows = append(rows, duration, allocations)
		}
	}
	return rows
}
