# Builds the sdist, and from it every wheel, each of which is then tried: see [tool.cibuildwheel] in pyproject.toml.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v5
        with: { name: sdist, path: dist }

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/download-artifact@v5
        with: { name: sdist, path: sdist }
      - run: pipx run cibuildwheel sdist/*.tar.gz --output-dir dist
        shell: bash
      - uses: actions/upload-artifact@v5
        with: { name: "wheels-${{ matrix.os }}", path: dist }
