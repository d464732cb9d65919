package remote

import (
	"context"
	"io"
	"sync"
	"time"
)

// table is a map whose values are made on first use.
type table[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (t *table[K, V]) get(key K, create func() V) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok := t.values[key]
	if !ok {
		if t.values == nil {
			t.values = map[K]V{}
		}
		value = create()
		t.values[key] = value
	}
	return value
}

// memo computes the outcome for each key once, and for different keys concurrently.
type memo[K comparable, V any] struct {
	outcomes table[K, func() (V, error)]
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	return m.outcomes.get(key, func() func() (V, error) { return sync.OnceValues(compute) })()
}

// future is the result of work that goes on even if nobody waits for it.
type future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func begin[T any](work func() (T, error)) *future[T] {
	f := &future[T]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.err = work()
	}()
	return f
}

func (f *future[T]) wait(ctx context.Context) (T, error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// acquire waits for open, and closes what it opens after ctx has ended.
func acquire[T io.Closer](ctx context.Context, open func() (T, error)) (T, error) {
	opening := begin(open)
	value, err := opening.wait(ctx)
	if err != nil {
		go func() {
			if <-opening.done; opening.err == nil {
				_ = opening.value.Close()
			}
		}()
	}
	return value, err
}

// shared is a resource that concurrent callers open together, and open again
// once it has failed.
type shared[T interface{ alive() bool }] struct {
	mu     sync.Mutex
	latest *future[T]
}

func (s *shared[T]) get(open func() (T, error)) *future[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || isClosed(s.latest.done) && (s.latest.err != nil || !s.latest.value.alive()) {
		s.latest = begin(open)
	}
	return s.latest
}

// slots limits how many do a thing at once.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s slots) free() { <-s }

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// pause spaces out the tries of a loop that polls.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
