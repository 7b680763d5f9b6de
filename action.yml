name: Rollout Guardian scan
description: Warns of Deployments, StatefulSets and DaemonSets whose next rollout could never finish.
branding: {icon: shield, color: blue}

inputs:
  path:
    description: Files and folders to scan, one a line.
    default: .
  fail-on:
    description: The lowest level that fails the step, which is note, warning or error.
    default: warning
  sarif-file:
    description: Where to write the result as SARIF as well.
    default: ""
  args:
    description: More arguments for kubectl guard scan, one a line.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - name: Build the plugin
      shell: bash
      run: GOWORK=off go -C "$GITHUB_ACTION_PATH" build -buildvcs=false -o "$RUNNER_TEMP/kubectl-guard" ./cmd/kubectl-guard
    - name: Scan
      shell: bash
      # Inputs reach the script only as variables, so that none can be run as code.
      env:
        SCAN_PATHS: ${{ inputs.path }}
        SCAN_FAIL_ON: ${{ inputs.fail-on }}
        SCAN_SARIF_FILE: ${{ inputs.sarif-file }}
        SCAN_ARGS: ${{ inputs.args }}
      run: |
        scan=("$RUNNER_TEMP/kubectl-guard" scan "--fail-on=${SCAN_FAIL_ON:-warning}")
        while read -r line; do
          if [[ -n $line ]]; then scan+=("--filename=$line"); fi
        done <<<"${SCAN_PATHS:-.}"
        while read -r line; do
          if [[ -n $line ]]; then scan+=("$line"); fi
        done <<<"$SCAN_ARGS"
        if [[ -n $SCAN_SARIF_FILE ]]; then
          mkdir -p -- "$(dirname -- "$SCAN_SARIF_FILE")"
          # The run below repeats any error, and sets the exit code.
          "${scan[@]}" --output=sarif >"$SCAN_SARIF_FILE" 2>/dev/null || [[ -s $SCAN_SARIF_FILE ]] || rm -f -- "$SCAN_SARIF_FILE"
        fi
        "${scan[@]}"
