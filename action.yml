name: samebits
description: Checks on a samebits server that a build is reproducible, and writes the diagnosis to the job's summary.

inputs:
  url:
    description: The server's URL.
    required: true
  token:
    description: A token with the role `submit`. A pull request from a fork has none, and its check is skipped.
    default: ""
  project:
    description: In place of a token, the id of a project that trusts this repository. The job needs the permission `id-token`.
    default: ""
  path:
    description: The recipe, or its folder.
    default: .
  against:
    description: A file or folder that this job built, which the rebuild must match.
    default: ""
  version:
    description: The release of samebits to install. Left out, it is compiled from this action's source, and cached.
    default: ""
  sha256:
    description: The SHA-256 of that release's archive.
    default: ""
  releases:
    description: The URL below which `vVERSION/ARCHIVE` lies. Left out, the releases of this action's repository.
    default: ""

# Inputs go in as variables, so that they can never be read as shell code.
runs:
  using: composite
  steps:
    - id: plan
      name: Decide what to install
      shell: bash
      env:
        HAS_TOKEN: ${{ inputs.token != '' }}
        IS_FORK: ${{ github.event.pull_request.head.repo.full_name != '' && github.event.pull_request.head.repo.full_name != github.repository }}
        VERSION: ${{ inputs.version }}
        PROJECT: ${{ inputs.project }}
      run: |
        [ -z "$PROJECT" ] || [ -z "${ACTIONS_ID_TOKEN_REQUEST_URL:-}" ] || HAS_TOKEN=true
        if [ "$HAS_TOKEN" != true ] && { [ "$IS_FORK" = true ] || [ "$GITHUB_ACTOR" = 'dependabot[bot]' ]; }; then
          echo "samebits was skipped: this run gets no secrets, so it has no token." | tee -a "$GITHUB_STEP_SUMMARY" | sed 's/^/::notice::/'
          install=skip
        elif [ "$HAS_TOKEN" != true ]; then
          echo "::error::The input 'token' is empty. Store a token with the role 'submit' as a secret, or give 'project' and the permission 'id-token: write'."
          exit 2
        elif [ -n "$VERSION" ]; then
          install=download
        elif command -v samebits >/dev/null; then
          install=nothing
        else
          install=compile
          source=$(cd "$GITHUB_ACTION_PATH" && find . \( -name .git -o -name target \) -prune -o -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
          echo "key=samebits-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-${source%% *}" >>"$GITHUB_OUTPUT"
        fi
        echo "install=$install" >>"$GITHUB_OUTPUT"
    - name: Download samebits
      if: steps.plan.outputs.install == 'download'
      shell: bash
      env:
        VERSION: ${{ inputs.version }}
        SHA256: ${{ inputs.sha256 }}
        RELEASES: ${{ inputs.releases }}
        REPOSITORY: ${{ github.action_repository }}
      run: |
        [ -n "$SHA256" ] || { echo "::error::The input 'version' needs 'sha256' too."; exit 2; }
        mkdir -p "$RUNNER_TEMP/samebits" && cd "$RUNNER_TEMP/samebits"
        archive=samebits-$VERSION-$(uname -m)-linux.tar.gz
        curl --fail --silent --show-error --location --retry 3 --output "$archive" \
          "${RELEASES:-$GITHUB_SERVER_URL/${REPOSITORY:-$GITHUB_REPOSITORY}/releases/download}/v$VERSION/$archive"
        echo "$SHA256  $archive" | sha256sum --check
        tar --extract --file "$archive" --strip-components 1
        echo "$PWD/bin" >>"$GITHUB_PATH"
    - id: cache
      name: Restore the compiled samebits
      if: steps.plan.outputs.install == 'compile'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/samebits
        key: ${{ steps.plan.outputs.key }}
    - name: Compile samebits
      if: steps.plan.outputs.install == 'compile'
      shell: bash
      # Outside the checkout, the project's own toolchain file and cargo settings do not apply.
      run: |
        mkdir -p "$RUNNER_TEMP/samebits" && cd "$RUNNER_TEMP"
        if [ ! -x samebits/bin/samebits ]; then
          unset RUSTUP_TOOLCHAIN RUSTFLAGS CARGO_ENCODED_RUSTFLAGS CARGO_BUILD_TARGET
          rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
          if command -v rustup >/dev/null; then
            rustup toolchain install --profile minimal --no-self-update "$rust"
            export RUSTUP_TOOLCHAIN=$rust
          fi
          cargo install --locked --root samebits --target-dir samebits-build --path "$GITHUB_ACTION_PATH/cli"
        fi
        echo "$PWD/samebits/bin" >>"$GITHUB_PATH"
    # A cache that is saved at the end of the job would be lost whenever the check fails.
    - name: Cache the compiled samebits
      if: steps.plan.outputs.install == 'compile' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/samebits
        key: ${{ steps.plan.outputs.key }}
    - name: Check
      if: steps.plan.outputs.install != 'skip'
      shell: bash
      env:
        SAMEBITS_URL: ${{ inputs.url }}
        SAMEBITS_TOKEN: ${{ inputs.token }}
        SAMEBITS_PROJECT: ${{ inputs.project }}
        RECIPE: ${{ inputs.path }}
        AGAINST: ${{ inputs.against }}
      run: |
        if [ -z "$SAMEBITS_TOKEN" ]; then
          SAMEBITS_ID_TOKEN=$(curl --fail --silent --show-error --retry 3 --get --data-urlencode "audience=${SAMEBITS_URL%/}" \
            --header "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL" | jq --raw-output .value)
          export SAMEBITS_ID_TOKEN
        fi
        samebits submit --wait --ref "$GITHUB_REF" --markdown "$GITHUB_STEP_SUMMARY" ${AGAINST:+"--against=$AGAINST"} "$(realpath -sm -- "$RECIPE")"
