package main

import (
	"errors"

	"github.com/weir-go/weir"
)

const limitUsage = "a limit such as 100/min or '10/s burst 20'; repeat it for several"

func parseLimits(texts []string) ([]weir.Limit, error) {
	if len(texts) == 0 {
		return nil, errors.New("no limit given; add one, such as --limit 100/min")
	}
	limits := make([]weir.Limit, len(texts))
	for i, text := range texts {
		if err := limits[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return limits, nil
}
