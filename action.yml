name: loss-parity
description: Fails a pull request whose new framework releases change a loss or its gradient

inputs:
  lock-file:
    description: The file that pins your packages. By default, the first usual one at the repository's root.
    default: ""
  job-file:
    description: A job file from `parity record`. Only its loss calls are checked.
    default: ""
  accept-file:
    description: The changes that you accept. By default, parity-accept.toml if there is one.
    default: ""
  fail-on:
    description: The lowest severity that blocks, which is high, medium or low. By default, medium.
    default: ""
  arguments:
    description: Further arguments of `parity upgrade`, quoted as in a shell. Nothing in them is expanded.
    default: ""
  base:
    description: The commit, branch or tag to compare with. By default, what the pull request or push started from.
    default: ""
  python-version:
    description: The Python that your frameworks run on.
    default: "3.14"
  torch-backend:
    description: The build of torch to install. Empty for the one that the lock file names.
    default: cpu
  artifact:
    description: The name of the artifact that holds the reports.
    default: loss-parity

outputs:
  status:
    description: 0 if nothing blocks, 1 if a change blocks, and 2 if the comparison could not be made.
    value: ${{ steps.compare.outputs.status || 2 }}

# No script holds an expression, so no input can become code. Each writes its complaints to report/errors.txt.
runs:
  using: composite
  steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        path: .loss-parity/new
        fetch-depth: 2
        persist-credentials: false

    - name: Choose the base
      id: base
      shell: bash
      working-directory: .loss-parity/new
      env:
        BASE: ${{ inputs.base }}
        BEFORE: ${{ github.event.merge_group.base_sha || github.event.before }}
      run: |
        report=$RUNNER_TEMP/loss-parity/report
        rm -rf "$report" && mkdir -p "$report" && exec 2>>"$report/errors.txt"
        fail() { echo "$1" >&2; exit 2; }
        case $GITHUB_EVENT_NAME in
          pull_request_target) fail "pull_request_target does not check out the pull request: use pull_request" ;;
          pull_request) start=$(git rev-parse HEAD^) ;; # GitHub checks out its merge into the base
          push | merge_group) [[ $BEFORE =~ ^0*$ ]] && start="" || start=$BEFORE ;;
          *) start="" ;;
        esac
        base=${BASE:-$start}
        [[ $base =~ ^[^[:space:]]+$ ]] || fail "this $GITHUB_EVENT_NAME has no base: name one commit as the input base"
        echo "ref=$base" >>"$GITHUB_OUTPUT"

    # A whole checkout, since its pins can be in files that the lock file includes.
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        path: .loss-parity/old
        ref: ${{ steps.base.outputs.ref }}
        persist-credentials: false

    - name: Find the lock files
      id: locks
      shell: bash
      working-directory: .loss-parity
      env:
        LOCK_FILE: ${{ inputs.lock-file }}
        ACTION_PATH: ${{ github.action_path }}
      run: |
        exec 2>>"$RUNNER_TEMP/loss-parity/report/errors.txt"
        fail() { echo "$1" >&2; exit 2; }
        [[ $(git -C old rev-parse HEAD) != "$(git -C new rev-parse HEAD)" ]] ||
          fail "the base is the commit under test, so there is nothing to compare"
        names=(uv.lock pylock.toml poetry.lock requirements.txt environment.yml pyproject.toml)
        [[ -z $LOCK_FILE ]] || names=("$LOCK_FILE")
        pins=("$ACTION_PATH/requirements/pinned.txt")
        for side in old new; do
          for name in "${names[@]}"; do
            if [[ -f $side/$name ]]; then
              echo "$side=$name" | tee -a "$GITHUB_OUTPUT"
              pins+=("$side/$name")
              continue 2
            fi
          done
          fail "the $side commit has none of: ${names[*]}. Name the file that pins your packages as the input lock-file"
        done
        echo "digest=$(cat "${pins[@]}" | sha256sum | cut -c 1-32)" >>"$GITHUB_OUTPUT"

    - id: own-python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.14"
        update-environment: false

    - id: your-python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # The downloads of pip and uv, both sides' environments, and compiled JAX code. No result is cached.
    - id: cache
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/loss-parity/cache
        key: loss-parity-${{ runner.arch }}-${{ steps.your-python.outputs.python-version }}-${{ inputs.torch-backend }}-${{ inputs.artifact }}-${{ steps.locks.outputs.digest }}

    - name: Install loss-parity
      id: install
      shell: bash
      env:
        PYTHON: ${{ steps.own-python.outputs.python-path }}
        ACTION_PATH: ${{ github.action_path }}
        XDG_CACHE_HOME: ${{ runner.temp }}/loss-parity/cache
      run: |
        home=$RUNNER_TEMP/loss-parity
        exec 2>>"$home/report/errors.txt"
        "$PYTHON" -m venv --clear "$home/tool"
        "$home/tool/bin/python" -m pip install --quiet --disable-pip-version-check \
          --constraint "$ACTION_PATH/requirements/pinned.txt" "$ACTION_PATH"

    - name: Compare the two sides
      id: compare
      shell: bash
      working-directory: .loss-parity/new
      env:
        OLD: ../old/${{ steps.locks.outputs.old }}
        NEW: ./${{ steps.locks.outputs.new }}
        JOB_FILE: ${{ inputs.job-file }}
        ACCEPT_FILE: ${{ inputs.accept-file }}
        FAIL_ON: ${{ inputs.fail-on }}
        ARGUMENTS: ${{ inputs.arguments }}
        TORCH_BACKEND: ${{ inputs.torch-backend }}
        PYTHON: ${{ steps.your-python.outputs.python-path }}
        XDG_CACHE_HOME: ${{ runner.temp }}/loss-parity/cache
      run: |
        home=$RUNNER_TEMP/loss-parity
        exec 2>>"$home/report/errors.txt"
        xargs -r printf '%s\0' <<<"$ARGUMENTS" >"$home/arguments"
        mapfile -d '' further <"$home/arguments"
        [[ -n $ACCEPT_FILE || ! -f parity-accept.toml ]] || ACCEPT_FILE=parity-accept.toml
        [[ -z $TORCH_BACKEND ]] || export UV_TORCH_BACKEND=$TORCH_BACKEND
        status=0
        "$home/tool/bin/parity" upgrade --from "$OLD" --to "$NEW" --python "$PYTHON" \
          ${JOB_FILE:+"--for=$JOB_FILE"} ${ACCEPT_FILE:+"--accept=$ACCEPT_FILE"} ${FAIL_ON:+"--fail-on=$FAIL_ON"} \
          --markdown "$home/report/parity.md" --html "$home/report/parity.html" --json "$home/report/parity.json" \
          "${further[@]}" || status=$?
        echo "status=$status" >>"$GITHUB_OUTPUT"
        exit "$status"

    - name: Write the summary
      if: ${{ !cancelled() }}
      shell: bash
      run: |
        report=$RUNNER_TEMP/loss-parity/report
        mkdir -p "$report" && touch "$report/errors.txt"
        cat "$report/errors.txt" >&2
        if [[ -f $report/parity.md ]]; then
          cat "$report/parity.md"
        else
          printf '## loss-parity made no report\n\nThe log has the details.\n\n'
          tail -n 40 "$report/errors.txt" | tr '\r' '\n' | sed 's/^/    /'
        fi >>"$GITHUB_STEP_SUMMARY"

    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/loss-parity/report

    # Also when a change blocks, since the next push then only adds an accept file.
    - if: ${{ !cancelled() && (steps.compare.outputs.status == '0' || steps.compare.outputs.status == '1') && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/loss-parity/cache
        key: ${{ steps.cache.outputs.cache-primary-key }}
