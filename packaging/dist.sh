#!/bin/sh
# Usage: dist.sh OS/ARCH...
# Fills dist/ with an archive for each platform, a deb for each Linux one, and their checksums. Run it through `make dist`.
set -eu
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
commands=$(go list -f '{{if eq .Name "main"}}{{.ImportPath}}{{end}}' ./cmd/... | grep -v '/kedge-lab$')

deb() {
	root=$work/deb-$arch
	share=$root/usr/share
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$share/doc/kedge" "$share/bash-completion/completions" "$share/zsh/vendor-completions" "$share/fish/vendor_completions.d"
	cp "$bin"/* "$root/usr/bin"
	cp -R README.md CHANGELOG.md docs examples "$share/doc/kedge"
	cp LICENSE "$share/doc/kedge/copyright"
	go run ./cmd/kedge completion bash >"$share/bash-completion/completions/kedge"
	go run ./cmd/kedge completion zsh >"$share/zsh/vendor-completions/_kedge"
	go run ./cmd/kedge completion fish >"$share/fish/vendor_completions.d/kedge.fish"
	# To dpkg, it is ~ that sorts before the release.
	sed "s/@VERSION@/$(echo "$version" | tr - '~')/; s/@ARCH@/$arch/" packaging/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/kedge_${version}_$arch.deb"
}

rm -rf dist
mkdir dist
for platform; do
	os=${platform%/*} arch=${platform#*/}
	bin=$work/$os-$arch
	# shellcheck disable=SC2086 # both are lists of words
	GOOS=$os GOARCH=$arch go build -buildvcs=true $DIST_FLAGS -o "$bin/" $commands
	# What `kedge version` prints, which go build takes from the tag or commit.
	version=$(go version -m "$bin/kedge" | awk '$1 == "mod" && sub(/^v/, "", $3) { print $3 }')
	: "${version:?the build has no version: run this in a git clone}"
	if [ "$os" = linux ]; then deb; fi
	cp LICENSE README.md CHANGELOG.md "$bin"
	(cd "$bin" && tar -czf - -- *) >"dist/kedge_${version}_${os}_$arch.tar.gz"
done
cd dist
sha256sum -- kedge_* >SHA256SUMS
