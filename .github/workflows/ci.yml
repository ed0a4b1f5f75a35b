name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # Cargo.toml's rust-version, which this thereby checks.
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          # The runner has no GPU, so the script installs lavapipe.
          - { name: Every check on lavapipe, os: ubuntu-24.04, script: .ci/run }
          - { name: The tests on Metal, os: macos-15, script: scripts/test }
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: ${{ matrix.script }}
