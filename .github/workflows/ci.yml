name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      # The default build of torch brings gigabytes of CUDA libraries.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      MASKWRIGHT_CORPORA: ${{ github.workspace }}/../corpora
      MASKWRIGHT_STRICT_SKIPS: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/maskwright
            ~/.cache/huggingface
            ~/.cargo/bin/cargo-fuzz
          key: ${{ runner.os }}-${{ hashFiles('pyproject.toml', 'Cargo.lock') }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: .ci/fetch-corpora "$MASKWRIGHT_CORPORA"
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - name: Check with the workspace's rust-version
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          cargo "+$version" check --workspace --locked
