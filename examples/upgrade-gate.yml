# Copy to .github/workflows/, and set the repository variable LOSS_PARITY_URL to the git URL of loss-parity.
name: Loss parity

on:
  pull_request:
    # Any of these can move a pin, also through a nested -r. Add yours if it has another ending.
    paths: ["**.txt", "**.in", "**.lock", "**.toml", "**.yml", "**.yaml", "**setup.py", "**setup.cfg"]

permissions:
  contents: read

env:
  PINS: requirements.txt  # or uv.lock, poetry.lock, pylock.toml, pyproject.toml or environment.yml
  UV_TORCH_BACKEND: cpu  # remove this on a GPU, or if a requirements file has hashes for another build of torch

jobs:
  upgrade:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"  # if your project runs on an older one, set that up too and pass it as --python
      - run: pip install "git+$URL"
        env:
          URL: ${{ vars.LOSS_PARITY_URL }}
      - name: Compare the pull request's pins with those of its base
        run: |
          # The base gets a whole checkout, since its pins can be in files that $PINS includes.
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^
          touch parity-accept.toml
          parity upgrade --from "$RUNNER_TEMP/base/$PINS" --to "$PINS" --accept parity-accept.toml \
            --markdown parity.md --html parity.html
      - if: ${{ !cancelled() && hashFiles('parity.md') != '' }}
        run: cat parity.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: loss-parity
          path: parity.html
