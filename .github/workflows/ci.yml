name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: requirements/pinned.txt
      - run: .ci/run

  long:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make test-long
      - run: make report ARGS="--profile quick"

  newest:
    name: the newest ${{ matrix.package }} against the pinned one
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        package: [torch, tensorflow, keras, jax, optax]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make .venv/ready-cpu
      - name: Compare, unless the pinned release is the newest
        run: |
          # The last line is the newest release for any Python, so the job fails once its own is too old.
          echo "$PACKAGE" | .venv/bin/uv pip compile --quiet --universal --no-deps --no-annotate -o newest.txt -
          newest=$(tail -n 1 newest.txt | cut -d ' ' -f 1)
          if grep -qixF "$newest" requirements/pinned.txt; then
            echo "Nothing was compared: the pinned $newest is the newest release." | tee -a "$GITHUB_STEP_SUMMARY"
          else
            make upgrade TO="$newest"
          fi
        env:
          PACKAGE: ${{ matrix.package }}
      - if: ${{ !cancelled() && hashFiles('report/upgrade.md') != '' }}
        run: cat report/upgrade.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && hashFiles('report/upgrade.md') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: newest-${{ matrix.package }}
          path: report/

  gpu:
    # Set the repository variable GPU_RUNNER to the label of a runner that has an NVIDIA GPU.
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: ${{ vars.GPU_RUNNER }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make test GPU=1
