// Command serve publishes a folder over HTTP, which makes it an apt repository and a read-only registry.
// It is a program of its own so that it outlives whatever started the lab.
//
//	serve FOLDER ADDRESS...
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"net/http"
	"os"
	"path"
	"path/filepath"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: serve FOLDER ADDRESS...")
	}
	failed := make(chan error)
	for _, address := range os.Args[2:] {
		go func() { failed <- http.ListenAndServe(address, handler(os.Args[1])) }()
	}
	log.Fatal(<-failed)
}

// handler serves files, and gives image manifests the headers by which a registry client resolves a tag.
func handler(root string) http.Handler {
	files := http.FileServer(http.Dir(root))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log.Println(r.RemoteAddr, r.Method, r.URL)
		if name := path.Clean("/" + r.URL.Path); path.Base(path.Dir(name)) == "manifests" {
			if manifest, err := os.ReadFile(filepath.Join(root, name)); err == nil {
				w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
				w.Header().Set("Docker-Content-Digest", fmt.Sprintf("sha256:%x", sha256.Sum256(manifest)))
			}
		}
		files.ServeHTTP(w, r)
	})
}
