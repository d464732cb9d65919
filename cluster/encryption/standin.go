package encryption

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"kedge/spec"
)

// StandIn is a file with the same rules and key names, for a cluster that holds nothing of worth.
// Each key follows from its name alone, and a KMS plugin gives way to a local cipher.
func (c Config) StandIn() []byte {
	var dummies Config
	for _, rule := range c {
		dummy := Rule{Resources: rule.Resources}
		for _, key := range rule.Keys {
			dummy.Keys = append(dummy.Keys, key.standIn())
		}
		dummies = append(dummies, dummy)
	}
	text, _ := dummies.marshal() // it holds only texts
	return text
}

func (k Key) standIn() Key {
	if k.Provider == identity {
		return plaintext()
	}
	if strings.HasPrefix(k.Provider, "kms") {
		k.Provider = "secretbox"
	}
	secret := sha256.Sum256([]byte(k.Name))
	key := spec.Object{"name": k.Name, "secret": base64.StdEncoding.EncodeToString(secret[:])}
	return Key{provider: func() spec.Object { return spec.Object{k.Provider: spec.Object{"keys": []any{key}}} }}
}
