# Lint, test, one build, and the lanes that execute it. Pull requests and releases both call this.
name: Stages
on:
  workflow_call:
    inputs:
      cache:
        type: boolean
        default: true
permissions:
  contents: read
env:
  CI_BUILD_ID: ${{ github.run_id }}
defaults:
  run:
    shell: bash
jobs:
  lint:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: rustup component add clippy rustfmt
      - run: cargo xtask lint

  test:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: cargo xtask test

  build:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: ${{ inputs.cache }}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: cargo xtask build
      - run: 'cargo xtask suite controls quick::'
      - uses: actions/upload-artifact@v6
        with:
          name: build
          path: target/ci/build
          if-no-files-found: error
          overwrite: true
          retention-days: 7

  execute:
    needs: build
    runs-on: ubuntu-latest
    # This image has no compiler. The build brings xtask, nextest and the compiled lanes with it.
    container: debian:bookworm
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}/3
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: build
          path: target/ci/build
      - run: apt-get update -qq && apt-get install -qq --no-install-recommends zstd
      - uses: actions/cache@v5
        with:
          key: hosts-${{ matrix.shard }}-${{ hashFiles('testing/hosts/**', 'testing/lanes/**', 'ci/models.py') }}
          path: ~/.cache/ggml-fat-hosts
      # Artifacts lose their modes.
      - run: chmod +x target/ci/build/tools/xtask
      - run: target/ci/build/tools/xtask execute --shard "$SHARD"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: results-${{ matrix.shard }}
          path: target/ci/results
          overwrite: true
          retention-days: 7

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          components: clippy
      - run: cargo xtask port dist/windows
      - uses: actions/upload-artifact@v6
        with:
          name: platform-windows
          path: dist/windows
          if-no-files-found: error
          overwrite: true
          retention-days: 7

  arm:
    runs-on: ubuntu-24.04-arm
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: ${{ inputs.cache }}
      - run: rustup component add clippy
      - run: cargo xtask port dist/arm
      - uses: actions/upload-artifact@v6
        with:
          name: platform-arm
          path: dist/arm
          if-no-files-found: error
          overwrite: true
          retention-days: 7

  gate:
    needs: [execute, windows, arm]
    if: ${{ !cancelled() && needs.execute.result != 'skipped' && needs.windows.result == 'success' && needs.arm.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: build
          path: target/ci/build
      - uses: actions/download-artifact@v7
        with:
          pattern: results-*
          merge-multiple: true
          path: target/ci/results
      - uses: actions/download-artifact@v7
        with:
          pattern: platform-*
          merge-multiple: true
          path: dist/platforms
      - run: chmod +x target/ci/build/tools/xtask
      - run: target/ci/build/tools/xtask summary >>"$GITHUB_STEP_SUMMARY"
      # Status 3, a lane that could not run, stops only a tag.
      - run: target/ci/build/tools/xtask gate --ports dist/platforms || [[ $? == 3 && $GITHUB_REF_TYPE != tag ]]
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v6
        with:
          name: release
          path: dist/release
          if-no-files-found: error
          overwrite: true
