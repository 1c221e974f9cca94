# Builds two wheels for each platform, abi3 and free-threaded, and the source distribution. A version tag
# also attaches them to a draft release. The wheels are optimized with a profile, so each needs a native runner.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-15-intel, macos-latest, windows-latest]
        python: ["3.11", "3.14t"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --pgo --out dist --interpreter ${{ runner.os == 'Linux' && format('python{0}', matrix.python) || 'python' }}
          rustup-components: llvm-tools
          manylinux: "2_28"
      - name: Test the wheel
        shell: bash
        run: |
          python -m pip install dist/*.whl pytest pydantic tiktoken
          python -m pytest tests/grammar/test_grammar_api.py tests/engine/test_matcher.py tests/engine/test_batches.py \
            tests/engine/test_concurrency.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist

  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist

  draft:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [wheel, source]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
