package packages

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Key describes the keys in a file. It is zero for a file that cannot be read, of which apt is the judge.
type Key struct {
	Fingerprints []string `json:",omitempty"`
	// Expires is when the last of them does, and zero for never.
	Expires time.Time `json:",omitzero"`
}

// Expired reports whether no key in the file can still vouch for a repository.
func (k Key) Expired(now time.Time) bool { return !k.Expires.IsZero() && k.Expires.Before(now) }

// Differs reports whether two files are known to have no key in common.
func (k Key) Differs(other Key) bool {
	shared := func(fingerprint string) bool { return slices.Contains(other.Fingerprints, fingerprint) }
	return len(k.Fingerprints) > 0 && len(other.Fingerprints) > 0 && !slices.ContainsFunc(k.Fingerprints, shared)
}

const armourHead = "-----BEGIN PGP"

func describeKey(data []byte) (key Key) {
	// The library stops at the end of an armoured block, and a file may have several.
	entities, _ := openpgp.ReadKeyRing(bytes.NewReader(data))
	for _, block := range bytes.Split(data, []byte(armourHead))[1:] {
		more, _ := openpgp.ReadArmoredKeyRing(bytes.NewReader(append([]byte(armourHead), block...)))
		entities = append(entities, more...)
	}
	never := time.Unix(1<<40, 0)
	end := func(public *packet.PublicKey, binding *packet.Signature) time.Time {
		if binding == nil || binding.KeyLifetimeSecs == nil || *binding.KeyLifetimeSecs == 0 {
			return never
		}
		return public.CreationTime.Add(time.Duration(*binding.KeyLifetimeSecs) * time.Second).UTC()
	}
	for _, entity := range entities {
		key.Fingerprints = append(key.Fingerprints, fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint))
		self, _ := entity.PrimarySelfSignature()
		primary := end(entity.PrimaryKey, self)
		signers := []time.Time{key.Expires}
		if self == nil || !self.FlagsValid || self.FlagSign {
			signers = append(signers, primary)
		}
		for _, subkey := range entity.Subkeys {
			if subkey.Sig.FlagSign {
				signers = append(signers, slices.MinFunc([]time.Time{primary, end(subkey.PublicKey, subkey.Sig)}, time.Time.Compare))
			}
		}
		key.Expires = slices.MaxFunc(signers, time.Time.Compare)
	}
	if key.Expires.Equal(never) {
		key.Expires = time.Time{}
	}
	return key
}
