name: Set up the compiler's stages
description: Restores Cargo's cache, and installs micromamba for the glibc floor and actionlint.
inputs:
  cache:
    description: Whether to use the cache. A release does not.
    default: "true"
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
        generate-run-shell: false
    - if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        key: ${{ github.job }}-${{ hashFiles('Cargo.lock', 'ci/lib.sh') }}
        restore-keys: ${{ github.job }}-
        path: |
          /usr/local/cargo/registry
          target/debug
          target/sysroot
