package audit

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

const badCost accesslog.Skip = "unreadable cost"

var (
	// A cost is a whole number, so in 1,234,567 or 1 234,00 a separator before three digits
	// can only group thousands.
	groupedCost   = regexp.MustCompile(`^[1-9]\d{0,2}([,.' _\x{a0}\x{202f}]\d{3})+(\.0{1,2}|,0{1,2})?$`)
	groupedDigits = regexp.MustCompile(`^\d+|\d{3}`)
	// The exception is a single point, because 1.000 may be one or a thousand.
	ambiguousCost = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

// costOf is what an event costs under one of its claims.
func (c *Config) costOf(e *event, claim *claim) int64 {
	if len(c.Cost) > 0 {
		return e.cost()
	}
	return claim.cost
}

// parseCost reads one field of a request's cost.
func parseCost(value []byte) (int64, error) {
	if n, err := strconv.ParseUint(string(value), 10, 64); err == nil {
		return int64(min(n, algorithm.MaxUsed)), nil
	}
	return parseFormattedCost(string(value))
}

// parseFormattedCost reads a cost that is not plain digits, such as a spreadsheet writes.
func parseFormattedCost(text string) (int64, error) {
	switch {
	case text == "-": // Logs write this for no bytes.
		return 0, nil
	case ambiguousCost.MatchString(text):
		return 0, fmt.Errorf("the cost %s could be thousands or a fraction; write it as a whole number", text)
	case groupedCost.MatchString(text):
		text = strings.Join(groupedDigits.FindAllString(text, -1), "")
	}
	n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	switch {
	case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
		return 0, badCost
	case n < 0:
		return 0, fmt.Errorf("the cost %s is negative; costs are 0 or more, so mend the line or choose another --cost", text)
	case n != math.Trunc(n):
		return 0, fmt.Errorf("the cost %s is a fraction; costs are whole numbers, so use a smaller unit", text)
	}
	return int64(min(n, algorithm.MaxUsed)), nil
}
