name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod, cache: false}
      - uses: actions/cache@v4
        with:
          path: ~/ci-cache
          key: ${{ runner.os }}-${{ hashFiles('**/go.sum') }}
          restore-keys: ${{ runner.os }}-
      # Debian's and Ubuntu's containerd conflicts with the one that Docker brings to the runner.
      - run: sudo apt-get remove --yes docker-ce containerd.io || true
      - name: Run the checks, as root for the real kubelet
        run: |
          sudo env "PATH=$PATH" "XDG_CACHE_HOME=$HOME/ci-cache" "GOMODCACHE=$HOME/ci-cache/modules" GOFLAGS=-buildvcs=false .ci/run
          sudo chown -R "$USER" ~/ci-cache

  publish:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod, cache: false}
      - name: Build
        run: |
          export VERSION="${GITHUB_REF_NAME#v}" REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}"
          printf 'VERSION=%s\nREPOSITORY=%s\n' "$VERSION" "$REPOSITORY" >>"$GITHUB_ENV"
          make dist PROJECT_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Push the images and the chart
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "dist/release/image_${VERSION}_$arch.tar"
            docker tag "$REPOSITORY:$VERSION" "$REPOSITORY:$VERSION-$arch"
            docker push "$REPOSITORY:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$REPOSITORY:$VERSION" "$REPOSITORY:$VERSION-amd64" "$REPOSITORY:$VERSION-arm64"
          "$(go run ./test/harness/prepare -helm)" push "dist/release/rollout-guardian-$VERSION.tgz" "oci://${REPOSITORY%/*}/charts"
      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" dist/release/* --generate-notes --prerelease="$([[ $VERSION == *-* ]] && echo true || echo false)"
