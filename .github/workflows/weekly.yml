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
          - { name: Debian's newest ggml, script: ci/drift }
          - { name: Every control, script: ci/build && ci/controls }
          - { name: Every tier's tests, script: GGML_FAT_TEST_TIER=all ci/test }
          - { name: The sanitizers, script: ci/sanitize }
          - { name: The examples, script: ci/examples }
          - { name: The last release's users, script: ci/compat }
          - { name: The published crates, script: ci/crates }
          - name: Arm, under QEMU
            script: rustup component add clippy && rustup target add aarch64-{unknown-linux-gnu,apple-darwin} && ci/arm
          - name: Windows, under Wine
            script: rustup component add clippy && rustup target add x86_64-pc-windows-{gnu,msvc} && ci/windows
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
