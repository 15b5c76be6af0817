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
      - uses: actions/download-artifact@v7
        with:
          name: release
      - run: sha256sum --check --strict SHA256SUMS
      - uses: actions/attest-build-provenance@v3
        # Only some plans let a private repository attest.
        continue-on-error: ${{ github.event.repository.private }}
        with:
          subject-checksums: SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}

  # These two run once the repository's variable of that name is "true".
  pypi:
    needs: publish
    if: vars.PUBLISH_PYPI == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: release
          path: release
      - run: mkdir dist && cp release/*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  crates:
    needs: publish
    if: vars.PUBLISH_CRATES == 'true'
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: cargo xtask suite crates
      - run: cargo xtask publish
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
