# The tests on real machines. `.ci/run` has the linters, and emulates these platforms.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - name: Keep the samples' line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      # The C and CUDA back ends need tools that these machines lack.
      - name: Test the compiler
        run: cargo test --locked -p tir-ir -p tir-core -p tir-runtime -p tir-dsl --features tir-dsl/asm,tir-dsl/tvmscript
