package remote

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func holderOf(t *testing.T, h *Host) *Holder {
	t.Helper()
	holder, err := h.LeaseHolder(t.Context())
	must(t, err)
	return holder
}

func wantHeld(t *testing.T, err error, by Holder) {
	t.Helper()
	held, ok := errors.AsType[*HeldError](err)
	if !ok {
		t.Fatalf("got %v, want a HeldError", err)
	}
	equal(t, held.Holder, by)
}

func TestLease(t *testing.T) {
	t.Parallel()
	s, ctx := startServer(t, setup{}), t.Context()
	annsPool := s.pool(asOps)
	a, b := annsPool.Host(Target{Destination: s.address}), s.host()
	ann, bob := Holder{"a 1", "ann's\nlaptop", time.Unix(1e9, 0).UTC()}, Holder{ID: "b", Who: "bob"}

	equal(t, holderOf(t, b), nil)
	_, err := os.Stat(s.path("run/kedge"))
	wantIs(t, err, os.ErrNotExist)

	must(t, a.Renew(ctx, ann, time.Hour)) // as after a reboot
	wantHeld(t, b.Lease(ctx, bob, time.Hour), ann)
	must(t, b.Release(ctx, bob))
	equal(t, holderOf(t, b), &ann)

	lapse := func() {
		must(t, a.Renew(ctx, ann, 20*time.Millisecond))
		eventually(t, "the lease has lapsed", func() bool { return holderOf(t, b) == nil })
	}
	lapse()
	lapse() // nobody came between
	must(t, b.Lease(ctx, bob, time.Hour))
	must(t, b.Release(ctx, bob))
	equal(t, holderOf(t, b), nil)
	wantHeld(t, a.Renew(ctx, ann, time.Hour), bob)

	must(t, a.Lease(ctx, ann, time.Hour))
	must(t, annsPool.Close())
	eventually(t, "the closed connection has freed the lease", func() bool { return b.Lease(ctx, bob, time.Hour) == nil })
}

func TestOneOfManyGetsTheLease(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	hosts := []*Host{s.host(), s.host(), s.host(), s.host()}
	for range 5 {
		var winners atomic.Int32
		var group sync.WaitGroup
		for i, h := range hosts {
			group.Go(func() {
				if h.Lease(t.Context(), Holder{ID: fmt.Sprint(i)}, time.Hour) == nil {
					winners.Add(1)
				}
			})
		}
		group.Wait()
		equal(t, winners.Load(), 1)
		must(t, hosts[0].Release(t.Context(), *holderOf(t, hosts[0])))
	}
}
