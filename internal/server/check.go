// Package server answers decisions over HTTP.
package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/weir-go/weir"
)

const maxBody = 64 << 10

// Handler serves POST /v1/check and GET /healthz for one limiter.
func Handler(limiter *weir.Limiter) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /v1/check", func(w http.ResponseWriter, r *http.Request) {
		request := struct {
			Key  string `json:"key"`
			Cost int64  `json:"cost"`
		}{Cost: 1}
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&request)
		if err == nil && request.Key == "" {
			err = errors.New(`the key is missing; send {"key": "alice"}`)
		}
		var d weir.Decision
		if err == nil {
			d, err = limiter.AllowN(r.Context(), request.Key, request.Cost)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply := struct {
			Allowed    bool   `json:"allowed"`
			Remaining  int64  `json:"remaining"`
			RetryAfter *int64 `json:"retry_after_ms"`
			Delay      int64  `json:"delay_ms"`
		}{d.Allowed, d.Remaining, nil, roundUp(d.Delay, time.Millisecond)}
		w.Header().Set("Content-Type", "application/json")
		if d.RetryAfter != weir.Never {
			reply.RetryAfter = new(roundUp(d.RetryAfter, time.Millisecond))
		}
		if !d.Allowed {
			if reply.RetryAfter != nil {
				w.Header().Set("Retry-After", strconv.FormatInt(roundUp(d.RetryAfter, time.Second), 10))
			}
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_ = json.NewEncoder(w).Encode(reply)
	})
	return mux
}

func roundUp(d, unit time.Duration) int64 { return int64(d/unit + min(d%unit, 1)) }
