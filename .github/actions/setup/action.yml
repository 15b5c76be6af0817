name: Set up the compiler's stages
description: Restores Cargo's cache, and installs micromamba for the glibc floor, nextest and actionlint.
inputs:
  cache:
    description: Whether to use the cache. A release does not.
    default: "true"
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none
        generate-run-shell: false
    # A cache's version includes its compressor, so one that is installed between the restore and the save loses it.
    - shell: bash
      run: apt-get update -qq && apt-get install -qq --no-install-recommends zstd
    - if: inputs.cache == 'true'
      uses: actions/cache@v5
      with:
        key: ${{ github.job }}-${{ hashFiles('Cargo.lock', 'xtask/src/compiler.rs') }}
        restore-keys: ${{ github.job }}-
        path: |
          /usr/local/cargo/registry
          target/debug
          target/sysroot
