package containerd

import "slices"

// CRI keys go by their names in config version 2, where one table holds them all.
// This file knows where the other versions keep them.

const (
	criPlugin     = "io.containerd.grpc.v1.cri"
	imagesPlugin  = "io.containerd.cri.v1.images"
	runtimePlugin = "io.containerd.cri.v1.runtime"

	newestVersion = 4
)

var (
	sandboxKey        = key{"sandbox_image"}
	binDirKey         = key{"cni", "bin_dir"}
	binDirsKey        = key{"cni", "bin_dirs"}
	configPathKey     = key{"registry", "config_path"}
	mirrorsKey        = key{"registry", "mirrors"}
	runtimesKey       = key{"containerd", "runtimes"}
	defaultRuntimeKey = key{"containerd", "default_runtime_name"}
	legacyRuntimeKey  = key{"containerd", "default_runtime"}
	legacyCgroupKey   = key{"systemd_cgroup"}

	// renamed pairs a key with its name in the images plugin of version 3.
	renamed = []struct{ old, new key }{
		{sandboxKey, key{"pinned_images", "sandbox"}},
		{key{"containerd", "snapshotter"}, key{"snapshotter"}},
		{key{"containerd", "disable_snapshot_annotations"}, key{"disable_snapshot_annotations"}},
		{key{"containerd", "discard_unpacked_layers"}, key{"discard_unpacked_layers"}},
	}
	imageKeys = []string{
		"pinned_images", "runtime_platforms", "registry", "image_decryption", "max_concurrent_downloads", "concurrent_layer_fetch_buffer",
		"image_pull_progress_timeout", "image_pull_with_sync_fs", "stats_collect_period", "use_local_image_pull",
	}
	serverKeys = []string{
		"disable_tcp_service", "stream_server_address", "stream_server_port", "stream_idle_timeout", "enable_tls_streaming", "x509_key_pair_streaming",
	}
)

// criPlugins names the tables that hold CRI keys in a config version.
func criPlugins(version int) []string {
	switch version {
	case 1:
		return []string{"cri"}
	case 2:
		return []string{criPlugin}
	}
	return []string{criPlugin, imagesPlugin, runtimePlugin}
}

// isCRIPlugin reports whether disabling the named plugin turns the CRI off.
func isCRIPlugin(name any) bool {
	return name == "cri" || name == criPlugin || name == imagesPlugin || name == runtimePlugin
}

// locate gives a CRI key's place in a file of that version.
func locate(version int, at key) key {
	if version < 3 || slices.Contains(serverKeys, at[0]) {
		return key{"plugins", criPlugins(version)[0]}.with(at...)
	}
	for _, name := range renamed {
		if slices.Equal(at, name.old) {
			return key{"plugins", imagesPlugin}.with(name.new...)
		}
	}
	if slices.Contains(imageKeys, at[0]) {
		return key{"plugins", imagesPlugin}.with(at...)
	}
	return key{"plugins", runtimePlugin}.with(at...)
}

// canonical gives version 2's name for a CRI key of any version.
func canonical(at key) key {
	for _, name := range renamed {
		if slices.Equal(at, name.new) {
			return name.old
		}
	}
	return at
}
