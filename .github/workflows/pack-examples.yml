# Worked uses of the pack action. Another repository names it as OWNER/ggml-fat/.github/actions/pack@TAG.
name: Pack examples
on:
  workflow_dispatch:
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
