name: samebits
description: Checks on a samebits server that a build is reproducible, and writes the diagnosis to the job's summary.

inputs:
  url:
    description: The server's URL.
    required: true
  token:
    description: A token with the role `submit`.
    required: true
  path:
    description: The recipe, or its folder.
    default: .
  against:
    description: A file or folder that this job built, which the rebuild must match.
    default: ""

runs:
  using: composite
  steps:
    - name: Install samebits
      shell: bash
      run: command -v samebits || cargo install --locked --path "$GITHUB_ACTION_PATH/cli"
    - name: Check
      shell: bash
      # Inputs go in as variables, so that they can never be read as shell code.
      env:
        SAMEBITS_URL: ${{ inputs.url }}
        SAMEBITS_TOKEN: ${{ inputs.token }}
        RECIPE: ${{ inputs.path }}
        AGAINST: ${{ inputs.against }}
      run: samebits submit --wait --ref "$GITHUB_REF" --markdown "$GITHUB_STEP_SUMMARY" ${AGAINST:+"--against=$AGAINST"} -- "$RECIPE"
