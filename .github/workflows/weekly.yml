# What is too slow for every change, and what may break with no change of ours.
name: Weekly
on:
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:
permissions:
  contents: read
jobs:
  weekly:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Debian's newest ggml, script: GGML_FAT_HOSTS_STRICT=1 cargo xtask suite hosts }
          - { name: Real installs, script: cargo xtask suite installs }
          - { name: Every control, script: cargo xtask build && cargo xtask suite controls }
          - { name: Every tier's tests, script: cargo xtask test --tiers all --cross-compilers }
          - { name: The sanitizers, script: cargo xtask sanitize }
          - { name: The examples, script: cargo xtask suite examples }
          - { name: The last release's users, script: cargo xtask suite compat }
          - { name: The published crates, script: cargo xtask suite crates }
          - name: Arm, under QEMU
            script: >-
              rustup component add clippy && rustup target add aarch64-{unknown-linux-gnu,apple-darwin} &&
              cargo xtask cross arm && cargo xtask suite arm
          - name: Windows, under Wine
            script: >-
              rustup component add clippy && rustup target add x86_64-pc-windows-{gnu,msvc} &&
              cargo xtask cross windows && cargo xtask suite windows
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: ./.github/actions/setup
      - run: git config --global --add safe.directory '*'
      - run: ${{ matrix.script }}
        shell: bash
