name: Nightly

# The long tables and runs, of which CI plays only a slice.
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long:
    name: ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        targets:
          - matrix faults
          - test-upgrade
          - test-versions
          - simulate simulate-all simulate-bugs simulate-real
          - e2e reports e2e-release K8S_VERSION=1.37.2
          - race
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod, cache: false}
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache/restore@v4
        with:
          path: ~/ci-cache
          key: ${{ runner.os }}-${{ hashFiles('**/go.sum') }}
          restore-keys: ${{ runner.os }}-
      # Debian's and Ubuntu's containerd conflicts with the one that Docker brings to the runner.
      - run: sudo apt-get remove --yes docker-ce containerd.io || true
      - name: Run the targets, as root for the real kubelet
        run: sudo env "PATH=$PATH" "XDG_CACHE_HOME=$HOME/ci-cache" "GOMODCACHE=$HOME/ci-cache/modules" GOFLAGS=-buildvcs=false .ci/run ${{ matrix.targets }}
