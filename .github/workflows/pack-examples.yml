# Worked uses of the pack action. Another repository names it as OWNER/ggml-fat/.github/actions/pack@TAG.
name: Pack examples
on:
  workflow_dispatch:
    inputs:
      stable-diffusion-tag:
        description: A stable-diffusion.cpp release to repack. It must be built with GGML_BACKEND_DL.
      stable-diffusion-asset:
        description: A glob that matches one of that release's Linux archives.
        default: "*Linux*x86_64.zip"
permissions:
  contents: read
jobs:
  sample-app:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        # A real ROCm app adds a container that has the HIP compiler. The sample's backend is a stand-in.
        config: [fat.toml, fat-rocm.toml]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: pack
        uses: ./.github/actions/pack
        with:
          config: packaging/sample-app/${{ matrix.config }}
      - uses: actions/upload-artifact@v6
        with:
          name: sample-app-${{ matrix.config }}
          path: ${{ steps.pack.outputs.archive }}*

  stable-diffusion:
    if: inputs.stable-diffusion-tag != ''
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: gh release download "$TAG" --repo leejet/stable-diffusion.cpp --pattern "$ASSET" --output upstream.zip
        env:
          ASSET: ${{ inputs.stable-diffusion-asset }}
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ inputs.stable-diffusion-tag }}
      - id: pack
        uses: ./.github/actions/pack
        with:
          from: upstream.zip
          name: stable-diffusion.cpp
          version: ${{ inputs.stable-diffusion-tag }}
      - uses: actions/upload-artifact@v6
        with:
          name: stable-diffusion.cpp
          path: ${{ steps.pack.outputs.archive }}*
