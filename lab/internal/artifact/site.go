package artifact

import (
	"sync"

	"kedge/lab/internal/machine"
)

// Site is what one lab serves over HTTP. It holds only the versions asked for, whatever else is cached.
type Site struct {
	mutex sync.Mutex
	files map[string]string // path: text
	links map[string]string // path: path in the cache
}

func newSite() *Site {
	return &Site{files: map[string]string{}, links: map[string]string{}}
}

// RepositoryPath is where the site keeps a minor's apt repository.
func RepositoryPath(minor string) string {
	return "/core:/stable:/v" + minor + "/deb/"
}

func (s *Site) addFile(path string, text []byte) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.files[path] = string(text)
}

func (s *Site) addLink(path, target string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.links[path] = target
}

// Write lays the site out under dir.
func (s *Site) Write(dir string) error {
	if err := machine.WriteFiles(dir, s.files); err != nil {
		return err
	}
	return machine.WriteSymlinks(dir, s.links)
}
