package main

// This file has the sections on requests that end.

func places() []row {
	beside := func(label, prefix, peer string, ratio float64) row {
		return row{label: label, weir: prefix + "/weir", peers: under(prefix, peer), ratio: ratio}
	}
	return []row{
		beside("memory", "Places/held=false", "semaphores", 2),
		{label: "memory", unit: "allocs/op", weir: "Places/held=false/weir", most: 1},
		beside("memory, each key holding another place", "Places/held=true", "semaphores", 0),
		beside("Redis, 1 caller", "PlacesOnRedis/callers=1", "sorted-set", 0),
		beside("Redis, 256 callers", "PlacesOnRedis/callers=256", "sorted-set", 3),
	}
}

func openPlaces() []row {
	return []row{
		{label: "no place", unit: "calls/s", weir: "OpenPlaces/open=0"},
		{label: "100,000 places", unit: "calls/s", weir: "OpenPlaces/open=100000"},
	}
}

func outcomes() (rows []row) {
	for _, name := range []string{"plain", "in-flight", "count", "count-and-ban", "settle", "form-key", "banned"} {
		rows = append(rows, row{label: name, weir: "Outcome/" + name})
	}
	return rows
}

func readingUsage() (rows []row) {
	for _, name := range []string{"events", "one-event", "events-gzip", "events-zstd", "events-br"} {
		rows = append(rows, row{label: name, weir: "Usage/" + name}, row{label: name, unit: "B/op", weir: "Usage/" + name, most: 1e6})
	}
	return rows
}
