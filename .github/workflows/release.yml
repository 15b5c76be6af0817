name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  stages:
    uses: ./.github/workflows/stages.yml
    with:
      cache: false

  publish:
    needs: stages
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      attestations: write
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: sha256sum --check --strict SHA256SUMS
      - uses: actions/attest-build-provenance@v2
        with:
          subject-checksums: SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
