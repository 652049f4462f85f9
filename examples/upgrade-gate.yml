on: pull_request
jobs:
  loss-parity:
    runs-on: ubuntu-latest
    steps: [uses: OWNER/loss-parity@COMMIT]
