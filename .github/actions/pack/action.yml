name: Pack a ggml app
description: Packs an application with a CPU backend for every tier, audits the archive, and proves that it runs.
inputs:
  config:
    description: The app's fat.toml. By default it is the one in the working directory, if there is one.
  from:
    description: The app as a folder or an archive, whose CPU backend is replaced.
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
  sign-key:
    description: The text of a minisign secret key, from a secret. The archive then has a .minisig file beside it.
  sign-password:
    description: That key's password, if it has one.
  sha256:
    description: The SHA-256 that the release's ggml-fat program must have. By default it is the one in SHA256SUMS.
  build:
    description: Compile ggml-fat, for a commit that is no release. An action that is used by its path always does.
    default: "false"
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
    - id: source
      shell: bash
      env:
        BUILD: ${{ inputs.build }}
        REPOSITORY: ${{ github.action_repository }}
      run: |
        [[ $BUILD == true || -z $REPOSITORY ]] && exit
        echo "url=$GITHUB_SERVER_URL/$REPOSITORY/releases/download" >>"$GITHUB_OUTPUT"
    - if: steps.source.outputs.url == ''
      uses: dtolnay/rust-toolchain@1.95.0
    - if: steps.source.outputs.url == ''
      uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none
        generate-run-shell: false
    - id: pack
      shell: bash
      env:
        GGML_FAT_RELEASES: ${{ steps.source.outputs.url }}
        GGML_FAT_SHA256: ${{ inputs.sha256 }}
        GGML_FAT_SIGN_KEY: ${{ inputs.sign-key }}
        GGML_FAT_SIGN_PASSWORD: ${{ inputs.sign-password }}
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
        list system-library "$SYSTEM"
        archive=$("$GITHUB_ACTION_PATH/../../../ci/pack-app" "${flags[@]}")
        echo "archive=$archive" >>"$GITHUB_OUTPUT"
