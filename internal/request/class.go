package request

import "github.com/weir-go/weir"

// Class is what a shedder knows of a request.
type Class struct {
	Tenant   string
	Priority weir.Priority
}
