// Package app wires the packages into a running sidecar, and stops it in order.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/config/limits"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/server"
	"outrigger/sidecar/internal/server/call"
	"outrigger/sidecar/internal/write"
)

// hurriedFlush bounds the last flush after a second signal.
const hurriedFlush = 2 * time.Second

// Options are what a sidecar is started with.
type Options struct {
	Config config.Config
	// Live gave Config, and gives the settings after the config file has changed.
	Live    *config.Live
	Release string
	// Hurry closes when the shutdown should no longer wait for hosts.
	Hurry <-chan struct{}
	Log   *slog.Logger
	// LogLevel is Log's, and follows the config file.
	LogLevel *slog.LevelVar
}

// Serve runs the sidecar until ctx ends, and then until its hosts are done or the grace period is.
func Serve(ctx context.Context, options Options) (err error) {
	settings, log := options.Config, options.Log
	sizing := limits.Choose(settings.Threads, settings.MemoryBytes)
	sizeRuntime(sizing, settings.Profiling)

	listener, err := server.Listen(settings.Socket)
	if err != nil {
		return err
	}
	defer listener.Close() // for a failed start; the server closes it otherwise
	var metricsListener net.Listener
	if settings.Metrics != "" {
		metricsListener, err = new(net.ListenConfig).Listen(ctx, "tcp", settings.Metrics)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
	}
	state, err := openState(settings, sizing.MemoryBytes, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.close(settings.StateDir, log)) }()

	// The recorder and the dispatcher need each other, and the first connection can come at once.
	var running atomic.Pointer[server.Server]
	var dispatcher *call.Dispatcher
	recorder := metrics.New(func() metrics.Gauges {
		gauges := metrics.Gauges{
			MemoryBudgetBytes: sizing.MemoryBytes, SpoolBytes: int(state.ledger.SpoolBytes()), Threads: sizing.Threads,
			Queue: state.queue.Stats(), KeyWindow: state.ledger.KeyWindow(), WantedKeyWindow: settings.KeyWindow,
		}
		if socket := running.Load(); socket != nil {
			gauges.MemoryBytes = dispatcher.MemoryBytes()
			gauges.Connections = socket.Connections()
		}
		return gauges
	}, options.Release)

	pool := clickhouse.NewPool()
	defer pool.Close()
	writer := write.New(write.Options{
		Connect:  func(login clickhouse.Options) (write.Server, error) { return write.Connect(login, pool) },
		RetryFor: settings.RetryFor, Ledger: state.ledger, Metrics: recorder, Log: log,
	})
	held := &heldBatches{writer: writer}
	ready := held.hold(state.recovered, settings)
	dispatcher = call.NewDispatcher(call.Options{
		Config: settings, Sizing: sizing, Release: options.Release, Writer: writer, Ledger: state.ledger, Queue: state.queue,
		Metrics: recorder, Log: log,
	}, ready)
	reloads := &reloader{
		live: options.Live, level: options.LogLevel, dispatcher: dispatcher, held: held, recorder: recorder, log: log, current: settings,
	}
	reloads.publish()
	socket := server.Start(listener, server.Options{
		Dispatcher: dispatcher, MaxConnections: settings.MaxConnections, Metrics: recorder, Log: log,
		Hello: protocol.Hello{
			Release: options.Release, Disabled: sizing.Threads == 0, DecodeInline: sizing.DecodeInline, MaxPayloadBytes: settings.MaxPayloadBytes,
		},
	})
	running.Store(socket)
	if metricsListener != nil {
		web := &http.Server{Handler: recorder.Handler(settings.Profiling), ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
		go web.Serve(metricsListener) //nolint:errcheck // it ends when it is closed
		defer web.Close()
		log.Info("serving metrics", "address", metricsListener.Addr().String())
	}
	log.Info("serving", "socket", settings.Socket, "release", options.Release, "threads", sizing.Threads,
		"memoryBytes", sizing.MemoryBytes, "why", sizing.Reason, "recoveredBatches", len(state.recovered),
		"queuedCalls", state.queue.Stats().Calls)

	reloads.watch(ctx)
	return shutDown(context.WithoutCancel(ctx), options, socket, dispatcher)
}

// shutDown serves the connected hosts for most of the grace period, and flushes in the rest.
func shutDown(ctx context.Context, options Options, socket *server.Server, dispatcher *call.Dispatcher) error {
	grace := options.Config.Grace
	options.Log.Info("stopping once the hosts have closed their connections", "connections", socket.Connections(), "grace", grace.String())
	flushing, stopFlushing := context.WithTimeout(ctx, grace-min(grace/10, time.Second))
	defer stopFlushing()
	serving, stopServing := context.WithTimeout(flushing, grace-min(grace/2, 6*time.Second))
	defer stopServing()
	go func() {
		select {
		case <-options.Hurry:
			stopServing()
			time.AfterFunc(hurriedFlush, stopFlushing)
		case <-flushing.Done():
		}
	}()

	dispatcher.Flush()
	socket.WaitUntilUnused(serving)
	if left := dispatcher.Close(flushing); left > 0 {
		options.Log.Warn("stopped before every call had its verdict; frozen batches stay in the state directory", "unfinished", left)
	}
	return socket.Close()
}
