name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      backends:
        description: Backends, separated by spaces
        default: cpu onnxruntime
      level:
        description: Level
        type: choice
        options: [smoke, standard, full]
        default: standard
      fail-on:
        description: What fails the diff ("regressed,grew" accepts coverage that was dropped on purpose)
        default: regressed,grew,lost,vanished,incomparable
      fuzz:
        description: Seconds of search with a new seed (by default the variable FUZZ_SECONDS, or none)

permissions:
  contents: read

# Two runs at once would each start from the same last good report.
concurrency: nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    env:
      BACKENDS: ${{ inputs.backends || 'cpu onnxruntime' }}
      LEVEL: ${{ inputs.level || 'standard' }}
      FAIL_ON: ${{ inputs.fail-on }}
      FUZZ: ${{ inputs.fuzz || vars.FUZZ_SECONDS || '0' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      # A cache entry cannot be replaced, so each run saves its own and restores the newest.
      # Runs of other backends or levels have other cases, and so a history of their own.
      - name: Name the history
        id: history
        run: echo "prefix=nightly-$LEVEL-$(printf %s "$BACKENDS" | sha256sum | cut -c1-12)-" >> "$GITHUB_OUTPUT"
      - name: Restore the last good report and the history
        uses: actions/cache/restore@v4
        with:
          path: |
            reports/nightly/last-good.json.gz
            reports/nightly/history
          key: ${{ steps.history.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ steps.history.outputs.prefix }}

      - run: make nightly

      - name: Save them
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: |
            reports/nightly/last-good.json.gz
            reports/nightly/history
          key: ${{ steps.history.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          for page in reports/nightly/latest/{diff,report,fuzz}.md; do
            if [ -f "$page" ]; then { cat "$page"; echo; } >> "$GITHUB_STEP_SUMMARY"; fi
          done
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: opcheck-nightly
          path: reports/nightly/latest
