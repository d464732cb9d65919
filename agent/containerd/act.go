package containerd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"kedge/plan"
	"kedge/remote"
)

const crictlConfig = "runtime-endpoint: " + Socket + "\nimage-endpoint: " + Socket + "\n"

// ImageSource names an image at run time.
type ImageSource interface {
	SandboxImage(ctx context.Context, env plan.Env) (string, error)
}

// configure edits the config as it is by then, and restarts containerd on it.
type configure Want

func (c configure) Do(ctx context.Context, env plan.Env) error {
	return plan.Sequence{Change(c), plan.Remove{previousFile}}.Do(ctx, env)
}

// Change is the action of configuring containerd in a node's turn. The former files are kept until Commit or Return.
type Change Want

// Do returns once the CRI answers with the new settings.
func (c Change) Do(ctx context.Context, env plan.Env) (err error) {
	sandbox := ""
	if c.Sandbox != nil {
		if sandbox, err = c.Sandbox.SandboxImage(ctx, env); err != nil {
			return err
		}
	}
	config, err := readConfig(ctx, env.Host, true)
	if err != nil {
		return err
	}
	if c.Drained && config.outdated() {
		return outdatedConfig()
	}
	former, proxy, err := readOwnFiles(ctx, env.Host)
	if err != nil {
		return err
	}
	former = former.with(Want(c), config.cri())
	moved, err := config.apply(Want(c), sandbox, former)
	if err != nil {
		return err
	}
	// These come first, and take effect only with the new config.
	for _, path := range sortedKeys(moved) {
		if err := putMovedMirrors(ctx, env.Host, path, moved[path]); err != nil {
			return err
		}
	}
	// A key is on record from before it is changed until after it is put back.
	writes := slices.Concat(former.file(), config.changed(), c.Proxy.files())
	for _, name := range former.dropped(Want(c)) {
		delete(former, name)
	}
	var gone plan.Remove
	if writes = append(writes, former.file()...); len(former) == 0 {
		gone = append(gone, originalsFile)
	}
	if len(c.Proxy.files()) == 0 && proxy != (ProxyFacts{}) {
		gone = append(gone, proxyDropIn, proxyFile)
	}
	return activate(ctx, env, config, writes, gone)
}

func (o originals) file() plan.Write {
	if len(o) == 0 {
		return nil
	}
	data, _ := json.Marshal(o.written(func(_ key, value any) string { return render(value) })) // strings cannot fail
	return plan.Write{{Path: originalsFile, Data: data, Mode: 0o600}}
}

// SetSandbox is the action of setting the sandbox image. It restarts
// containerd only if that changes the config, and goes back if that fails.
type SetSandbox struct{ Image string }

// Do also finishes a restart that an interrupted run still owes.
func (s SetSandbox) Do(ctx context.Context, env plan.Env) error {
	config, err := readConfig(ctx, env.Host, true)
	if err != nil {
		return err
	}
	if err := config.change(change{sandboxKey, s.Image}); err != nil {
		return err
	}
	markers, err := plan.ObserveMarkers(ctx, env.Host)
	if err != nil || len(config.changed()) == 0 && !markers[restartMarker] {
		return err
	}
	if err := plan.Mark(restartMarker).Do(ctx, env); err != nil {
		return err
	}
	err = activate(ctx, env, config, config.changed(), nil)
	switch {
	case err == nil:
		return forget().Do(ctx, env)
	case plan.IsPassing(err):
		return err
	}
	return errors.Join(err, goBack{}.Do(ctx, env))
}

// putMirrors writes a registry's hosts.toml, and keeps aside one that is the user's.
type putMirrors struct {
	File    string
	Mirrors []string
}

func (p putMirrors) Do(ctx context.Context, env plan.Env) error {
	files, err := env.Host.ReadFiles(ctx, p.File)
	if err != nil {
		return err
	}
	var writes plan.Write
	if old, exists := files[p.File]; exists && !bytes.Contains(old.Data, []byte(mirrorHeader)) {
		old.Path = keptFile(p.File)
		writes = append(writes, old)
	}
	return append(writes, remote.File{Path: p.File, Data: renderMirrors(p.Mirrors), Mode: 0o644}).Do(ctx, env)
}

// dropMirrors removes a hosts.toml of kedge's, and puts back the one that it replaced.
type dropMirrors string

func (d dropMirrors) Do(ctx context.Context, env plan.Env) error {
	path := string(d)
	files, err := env.Host.ReadFiles(ctx, path, keptFile(path))
	if err != nil || !bytes.Contains(files[path].Data, []byte(mirrorHeader)) {
		return err
	}
	if _, kept := files[keptFile(path)]; kept {
		return plan.Run{"mv", "-f", "--", keptFile(path), path}.Do(ctx, env)
	}
	return env.Host.Remove(ctx, path)
}

// pointCrictl spares whoever runs crictl by hand from naming the socket.
type pointCrictl struct{}

func (pointCrictl) Do(ctx context.Context, env plan.Env) error {
	files, err := env.Host.ReadFiles(ctx, crictlFile)
	if err != nil || len(files) > 0 {
		return err
	}
	return env.Host.WriteFile(ctx, remote.File{Path: crictlFile, Data: []byte(crictlConfig), Mode: 0o644})
}

// putMovedMirrors keeps a moved mirror aside if the cluster file's has taken its place, and yields to the user's own file.
func putMovedMirrors(ctx context.Context, host *remote.Host, path string, data []byte) error {
	files, err := host.ReadFiles(ctx, path, keptFile(path))
	if err != nil {
		return fmt.Errorf("moving inline mirrors: %w", err)
	}
	if bytes.Contains(files[path].Data, []byte(mirrorHeader)) {
		path = keptFile(path)
	}
	if _, exists := files[path]; exists {
		return nil
	}
	return host.WriteFile(ctx, remote.File{Path: path, Data: data, Mode: 0o600})
}
