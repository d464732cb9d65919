package remote

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/crypto/ssh"
)

const passphraseTries = 3

// keyring reads each key file once, and asks for each passphrase once.
type keyring struct {
	user  *terminal
	given map[string]string // Options.Keys
	files memo[string, *keyFile]
}

// keyFile is an identity on disk. It is a signer that unlocks itself only when
// a host has said that it would accept the key.
type keyFile struct {
	public ssh.PublicKey // nil for an old encrypted format with no .pub file
	locked bool          // it has a passphrase
	// unlock is nil when only an agent can sign: the key is on a token, or the file is the public half.
	unlock func() (ssh.Signer, error)
}

func (k *keyring) read(path string) (*keyFile, error) {
	return k.files.get(path, func() (*keyFile, error) {
		if content, given := k.given[path]; given {
			file := new(keyFile)
			return file, k.parse(file, path, []byte(content))
		}
		content, err := os.ReadFile(path)
		file := &keyFile{public: readPublicKey(path+".pub", path)}
		if err == nil {
			err = k.parse(file, path, content)
		}
		if err != nil && file.public == nil {
			return nil, err
		}
		return file, nil
	})
}

func (k *keyring) parse(file *keyFile, path string, content []byte) error {
	signer, err := ssh.ParsePrivateKey(content)
	if missing, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if missing.PublicKey != nil {
			file.public = missing.PublicKey
		}
		file.locked = true
		file.unlock = sync.OnceValues(func() (ssh.Signer, error) { return k.decrypt(path, content) })
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	file.public, file.unlock = signer.PublicKey(), func() (ssh.Signer, error) { return signer, nil }
	return nil
}

func (k *keyring) decrypt(path string, content []byte) (ssh.Signer, error) {
	var err error
	for range passphraseTries {
		var passphrase string
		if passphrase, err = k.user.secret("Passphrase for " + path); err != nil {
			break
		}
		var signer ssh.Signer
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(content, []byte(passphrase)); err == nil {
			return signer, nil
		}
	}
	return nil, &Error{"ssh-key", fmt.Sprintf("cannot unlock %s: %v", path, err), "give its passphrase, or load it with ssh-add"}
}

func (f *keyFile) PublicKey() ssh.PublicKey { return f.public }

func (f *keyFile) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return f.SignWithAlgorithm(random, data, "")
}

func (f *keyFile) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := f.unlock()
	if err != nil {
		return nil, err
	}
	if chooser, ok := signer.(ssh.AlgorithmSigner); ok {
		return chooser.SignWithAlgorithm(random, data, algorithm)
	}
	return signer.Sign(random, data)
}

// readPublicKey returns the key or certificate in the first of the files that holds one.
func readPublicKey(paths ...string) ssh.PublicKey {
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		if key, _, _, _, err := ssh.ParseAuthorizedKey(content); err == nil {
			return key
		}
	}
	return nil
}
