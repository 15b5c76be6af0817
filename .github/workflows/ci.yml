name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  # A "paths" filter on the workflow would leave the required check pending for ever.
  changes:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      code: ${{ steps.filter.outputs.code }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - id: filter
        # A pull request is checked out as a merge, whose first parent is its base.
        run: |
          code=true
          if [[ $GITHUB_EVENT_NAME == pull_request ]] && git diff --quiet HEAD^ HEAD -- . ':!docs' ':!*.md'; then
            code=false
          fi
          echo "code=$code" >>"$GITHUB_OUTPUT"

  stages:
    needs: changes
    if: needs.changes.outputs.code == 'true'
    uses: ./.github/workflows/stages.yml

  # The pages have tests of their own, which the stages include.
  manual:
    needs: changes
    if: needs.changes.outputs.code == 'false'
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: cargo test --package ggml-fat-figures
      - run: cargo test --package ggml-fat --test manual

  # The one check to require.
  passed:
    needs: [changes, stages, manual]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 5
    env:
      MANUAL: ${{ needs.manual.result }}
      STAGES: ${{ needs.stages.result }}
    steps:
      - run: '[[ $MANUAL == success || $STAGES == success ]]'
