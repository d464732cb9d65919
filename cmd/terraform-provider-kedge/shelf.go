package main

import "sync"

// shelf keeps things from one of Terraform's calls for a later one.
type shelf[T any] struct{ things sync.Map }

func (s *shelf[T]) put(key string, thing T) { s.things.Store(key, thing) }

// take gives a thing once.
func (s *shelf[T]) take(key string) (thing T, found bool) {
	stored, _ := s.things.LoadAndDelete(key)
	thing, found = stored.(T)
	return thing, found
}
