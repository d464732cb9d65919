package artifact

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"kedge/lab/internal/machine"
)

// layer is an image layer. It is not compressed: the network is free here and processor time is not.
type layer struct {
	oci.Descriptor
	path string
}

// layer archives the tree that fill makes.
func (s Store) layer(ctx context.Context, name string, inputs any, fill func(tree string) error) (layer, error) {
	const archive, digestFile = "layer.tar", "digest"
	dir, err := s.ensure(ctx, "layer-"+name, inputs, func(dir string) error {
		tree := filepath.Join(dir, "tree")
		if err := fill(tree); err != nil {
			return err
		}
		if err := machine.Run(ctx, "tar", "--create", "--file", filepath.Join(dir, archive), "--directory", tree, "."); err != nil {
			return err
		}
		sum, err := digestOfFile(filepath.Join(dir, archive))
		if err != nil {
			return err
		}
		return errors.Join(machine.WriteFiles(dir, map[string]string{digestFile: sum.String()}), machine.RemoveTree(ctx, tree))
	})
	if err != nil {
		return layer{}, err
	}
	sum, err := os.ReadFile(filepath.Join(dir, digestFile))
	if err != nil {
		return layer{}, err
	}
	path := filepath.Join(dir, archive)
	info, err := os.Stat(path)
	if err != nil {
		return layer{}, err
	}
	return layer{oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: digest.Digest(sum), Size: info.Size()}, path}, nil
}

func digestOfFile(path string) (digest.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	sum, err := digest.FromReader(file)
	return sum, errors.Join(err, file.Close())
}

// baseLayer holds glibc, the packet filter's tools and a few shell commands. Every image that needs
// any of these gets them all, so that a host unpacks them once.
func (s Store) baseLayer(ctx context.Context) (layer, error) {
	packages := []string{"libc6", "iptables", "nftables", "conntrack", "busybox"}
	links := map[string]string{}
	for _, tool := range strings.Fields("iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore") {
		links["usr/sbin/"+tool] = "xtables-nft-multi"
	}
	for _, tool := range strings.Fields("sh cp cat ls sleep") {
		links["bin/"+tool] = "busybox"
	}
	return s.layer(ctx, "base", []any{packages, links}, func(tree string) error {
		if err := unpack(ctx, tree, packages); err != nil {
			return err
		}
		if err := removeMatches(tree, "dev/*", "etc/apt", "etc/hostname", "etc/resolv.conf", "var/cache", "var/lib"); err != nil {
			return err
		}
		return machine.WriteSymlinks(tree, links)
	})
}
