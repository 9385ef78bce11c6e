#!/usr/bin/env bash
# Builds static archives and their checksums. The version is the one that Go derives from the checkout's tag or commit.
#
#   packaging/release.sh FOLDER [OS/ARCH...]
set -euo pipefail
[[ $# -gt 0 ]] || { echo 'usage: packaging/release.sh FOLDER [OS/ARCH...]' >&2 && exit 2; }
mkdir -p "$1"
out=$(cd "$1" && pwd) targets=("${@:2}")
[[ ${#targets[@]} -gt 0 ]] || targets=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# copy_licences OS/ARCH FOLDER   gathers the licences and notices of Go and of the modules that the program links.
copy_licences() {
  local module dir
  {
    echo "go $(go env GOROOT)"
    CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/keelson
  } | sort -u | while read -r module dir; do
    mkdir -p "$2/$module"
    find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) -exec install -m 644 {} "$2/$module" \;
  done
}

archives=()
for target in "${targets[@]}"; do
  CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} go build -trimpath -ldflags='-s -w' -o "$work/keelson" ./cmd/keelson
  version=$(go version -m "$work/keelson" | awk '$1 == "mod" { print $3 }' | tr -d '()')
  name=keelson-$version-${target/\//-}
  mkdir "$work/$name"
  mv "$work/keelson" "$work/$name"
  cp -R LICENSE README.md docs packaging/{Containerfile,alerts.yaml,chart,keelson.service} "$work/$name"
  copy_licences "$target" "$work/$name/licenses"
  tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$work/$name.tar.gz" "$name"
  archives+=("$name.tar.gz")
done

# Only now, since a new file within the checkout would mark the next build as dirty.
(cd "$work" && mv "${archives[@]}" "$out")
cd "$out"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" "${archives[@]}" | tee SHA256SUMS
