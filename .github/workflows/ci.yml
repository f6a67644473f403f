name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  all:
    runs-on: ubuntu-latest
    # The guests boot Debian's kernels, and the suites install Debian's packages.
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install git
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          # The compat and abi suites take earlier releases from the history.
          fetch-depth: 0
      - run: .ci/run
