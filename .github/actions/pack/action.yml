name: Pack a ggml app
description: Packs an application with a CPU backend for every x86 tier, audits the archive, and proves that it runs.
inputs:
  config:
    description: The app's fat.toml. By default it is the one in the working directory, if there is one.
  from:
    description: The app as a folder or an archive, whose CPU variants are replaced.
  name:
    description: The app's name, if not the config's.
  version:
    description: The app's version, if not the config's.
  format:
    description: zip, tar.gz, tar.xz or tar.zst.
  out:
    description: The folder for the archive.
    default: dist
outputs:
  archive:
    description: The archive's path. Its .sha256 file is beside it.
    value: ${{ steps.pack.outputs.archive }}
runs:
  using: composite
  steps:
    - uses: dtolnay/rust-toolchain@1.95.0
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
        generate-run-shell: false
    - id: pack
      shell: bash
      env:
        CONFIG: ${{ inputs.config }}
        FROM: ${{ inputs.from }}
        NAME: ${{ inputs.name }}
        VERSION: ${{ inputs.version }}
        FORMAT: ${{ inputs.format }}
        OUT: ${{ inputs.out }}
      run: |
        archive=$("$GITHUB_ACTION_PATH/../../../ci/pack-app" --out "$OUT" ${CONFIG:+--config "$CONFIG"} \
          ${FROM:+--from "$FROM"} ${NAME:+--name "$NAME"} ${VERSION:+--app-version "$VERSION"} \
          ${FORMAT:+--format "$FORMAT"})
        echo "archive=$archive" >>"$GITHUB_OUTPUT"
