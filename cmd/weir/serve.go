package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/server"
)

func serveCommand() *cobra.Command {
	var texts []string
	var address string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer decisions over HTTP",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			limits, err := parseLimits(texts)
			if err != nil {
				return err
			}
			limiter, err := weir.New(weir.NewMemory(), "default", limits...)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			slog.Info("listening", "address", listener.Addr().String())
			s := &http.Server{Handler: server.Handler(limiter), ReadTimeout: 10 * time.Second}
			context.AfterFunc(cmd.Context(), func() { _ = s.Close() })
			if err := s.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&texts, "limit", nil, limitUsage)
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "the address to listen on")
	return cmd
}
