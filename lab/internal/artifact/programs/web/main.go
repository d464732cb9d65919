// Command web is the lab's workload. It serves its hostname on port 8080; `web get URL` prints a page.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// lameDuck is how long every node's kube-proxy gets to stop sending requests to a terminating pod.
	lameDuck = 3 * time.Second
	timeout  = 5 * time.Second
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = serve()
	case len(args) == 2 && args[0] == "get":
		err = get(args[1])
	default:
		err = errors.New("usage: web [get URL]")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	server := &http.Server{Addr: ":8080", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, hostname)
	})}
	stop, failed := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-stop:
	}
	server.SetKeepAlivesEnabled(false)
	time.Sleep(lameDuck)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return server.Shutdown(ctx)
}

func get(url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := io.Copy(os.Stdout, response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}
