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
  system-libraries:
    description: >-
      Globs for the needed libraries that may be left to the system, separated by commas or lines. With `from`, the
      default is those that upstream's releases leave to it: OpenMP's, OpenSSL's and curl's.
  accept-missing:
    description: Globs for the operators and types of the app's ggml that the variants may lack.
  self-dispatching:
    description: Globs for the binaries that may exceed the baseline, since they run only where they can.
  keep-tiers:
    description: Tiers that ggml-fat does not build, for which the app's own variant stays.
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
    - uses: mamba-org/setup-micromamba@v3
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
        SYSTEM: ${{ inputs.system-libraries }}
        MISSING: ${{ inputs.accept-missing }}
        DISPATCHING: ${{ inputs.self-dispatching }}
        KEPT: ${{ inputs.keep-tiers }}
      run: |
        flags=()
        one() { [[ -z $2 ]] || flags+=("--$1=$2"); }
        list() { one "$1" "$(tr -s ', \r\n' , <<<"$2" | sed 's/^,//; s/,$//')"; }
        one out "$OUT"
        one config "$CONFIG"
        one from "$FROM"
        one name "$NAME"
        one app-version "$VERSION"
        one format "$FORMAT"
        list accept-missing "$MISSING"
        list self-dispatching "$DISPATCHING"
        list keep-tiers "$KEPT"
        list system-library "${SYSTEM:-${FROM:+libgomp.so.*,libssl.so.*,libcrypto.so.*,libcurl.so.*}}"
        archive=$("$GITHUB_ACTION_PATH/../../../ci/pack-app" "${flags[@]}")
        echo "archive=$archive" >>"$GITHUB_OUTPUT"
