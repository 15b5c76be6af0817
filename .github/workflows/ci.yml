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

  # The one check to require.
  passed:
    needs: [changes, stages]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 5
    env:
      CODE: ${{ needs.changes.outputs.code }}
      STAGES: ${{ needs.stages.result }}
    steps:
      - run: '[[ $CODE == false || $STAGES == success ]]'
