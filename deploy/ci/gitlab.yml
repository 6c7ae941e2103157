# Include this file, and set the variables SAMEBITS_URL and SAMEBITS_TOKEN. Unless `image` has samebits already, also set
# SAMEBITS_REPOSITORY to the git URL to install it from.
samebits:
  image: rust:1.95
  variables:
    SAMEBITS_RECIPE: .
  script:
    - command -v samebits || cargo install --locked --git "$SAMEBITS_REPOSITORY" samebits
    - ref=${CI_MERGE_REQUEST_REF_PATH:-${CI_COMMIT_TAG:+refs/tags/}$CI_COMMIT_REF_NAME}
    - samebits submit --wait --ref "$ref" --junit samebits.xml ${SAMEBITS_AGAINST:+"--against=$SAMEBITS_AGAINST"} -- "$SAMEBITS_RECIPE"
  artifacts:
    when: always
    reports:
      junit: samebits.xml
