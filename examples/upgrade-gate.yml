# Copy to .github/workflows/. Set the repository variable LOSS_PARITY_URL to the git URL of loss-parity,
# and change requirements.txt, throughout, if your pins are in another file.
name: Loss parity

on:
  pull_request:
    paths: [requirements.txt, parity-accept.toml]

permissions:
  contents: read

jobs:
  upgrade:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "git+$URL"
        env:
          URL: ${{ vars.LOSS_PARITY_URL }}
      - name: Compare the pull request's pins with those of its base
        run: |
          git show HEAD^:requirements.txt > base-pins.txt
          touch parity-accept.toml
          parity upgrade --from base-pins.txt --to requirements.txt --accept parity-accept.toml \
            --markdown parity.md --html parity.html
      - if: ${{ !cancelled() && hashFiles('parity.md') != '' }}
        run: cat parity.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: loss-parity
          path: parity.html
