#!/usr/bin/env bash
# Writes all that a release publishes to dist/release. make dist sets the variables.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
  echo "VERSION is '$VERSION'; use one such as 1.2.3 or 1.2.3-rc.1, without a v." >&2
  exit 1
fi
out=$PWD/dist/release
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$out"
mkdir -p "$out"

build() {
  echo "Building $1 for $os/$arch"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$2/" "./cmd/$1"
}

sha256() { if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

cat >"$out/guard.yaml" <<KREW
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: guard
spec:
  version: v$VERSION
  homepage: $PROJECT_URL
  shortDescription: Find out why a rollout is stuck
  description: |
    Lists stuck StatefulSet and Deployment rollouts with their cause and the
    commands that repair them, and steers the Rollout Guardian controller.
  platforms:
KREW

for platform in $PLATFORMS; do
  os=${platform%/*} arch=${platform#*/}
  dir=$work/$os-$arch archive=kubectl-guard_${VERSION}_${os}_$arch.tar.gz program=kubectl-guard
  build kubectl-guard "$dir"
  cp LICENSE "$dir"
  if [[ $os == windows ]]; then program+=.exe; else cp hack/kubectl_complete-guard "$dir"; fi
  (cd "$dir" && tar -czf "$out/$archive" -- *)
  cat >>"$out/guard.yaml" <<KREW
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $PROJECT_URL/releases/download/v$VERSION/$archive
      sha256: $(sha256 "$out/$archive" | cut -d ' ' -f 1)
      bin: $program
KREW
  if [[ $os == linux ]]; then
    build manager "$dir"
    go -C hack/tools/image run . -binary "$dir/manager" -arch "$arch" -tag "$REPOSITORY:$VERSION" -output "$out/image_${VERSION}_$arch.tar"
  fi
done

helm=$(go run ./test/harness/prepare -helm)
cp -R charts/rollout-guardian "$work/chart"
sed "s|^  repository: .*|  repository: $REPOSITORY|" charts/rollout-guardian/values.yaml >"$work/chart/values.yaml"
"$helm" package "$work/chart" --version "$VERSION" --app-version "$VERSION" --destination "$out" >/dev/null
{
  cat config/default/namespace.yaml
  "$helm" template rollout-guardian "$out/rollout-guardian-$VERSION.tgz" --namespace rollout-guardian --no-hooks
} | sed '/managed-by: Helm/d' >"$out/install.yaml"

(cd "$out" && sha256 -- * >"$work/checksums.txt" && mv "$work/checksums.txt" .)
echo "Wrote dist/release:"
ls -1 "$out"
