package artifact

import (
	"context"
	"path/filepath"
)

const helmVersion = "4.2.0"

// Helm returns the path of the helm program, from conda-forge.
func (s Store) Helm(ctx context.Context) (string, error) {
	dir, err := s.ensure(ctx, "helm-"+helmVersion, nil, func(dir string) error {
		return fetchFromConda(ctx, dir, []string{"helm"}, "kubernetes-helm=="+helmVersion)
	})
	return filepath.Join(dir, "helm"), err
}
