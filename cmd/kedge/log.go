package main

import (
	"os"
	"path/filepath"
	"time"

	"kedge/plan"
)

// openLog opens the command log, which only its owner may read: at path or, without one, in the user's cache.
func openLog(path, cluster string, now time.Time) (*os.File, error) {
	var file *os.File
	var err error
	if path == "" {
		file, err = createCachedLog(cluster + "-" + now.UTC().Format("20060102T150405Z") + "-*.log")
	} else {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		return nil, plan.Problem{Name: "log-file", Cause: "cannot open the command log: " + err.Error(), Remedy: "Give --log a file that you can write."}
	}
	return file, nil
}

func createCachedLog(pattern string) (*os.File, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "kedge")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(dir, pattern)
}
