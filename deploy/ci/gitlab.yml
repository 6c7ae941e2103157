# Include this file, and set the variables SAMEBITS_URL, and SAMEBITS_PROJECT or SAMEBITS_TOKEN. Unless `image` has samebits already,
# also set either SAMEBITS_VERSION, SAMEBITS_SHA256 and SAMEBITS_RELEASES, to install a release, or SAMEBITS_REPOSITORY, to compile it.
samebits:
  image: rust:1.95
  variables:
    SAMEBITS_RECIPE: .
    # The default clone is shallow, and `git describe` would then find no tag.
    GIT_DEPTH: "0"
  id_tokens:
    SAMEBITS_ID_TOKEN:
      aud: $SAMEBITS_URL
  cache:
    key: samebits
    paths: [.samebits-cache]
    when: always
  script:
    - |
      if [ -z "${SAMEBITS_TOKEN:-}${SAMEBITS_PROJECT:-}" ] && [ "${CI_MERGE_REQUEST_SOURCE_PROJECT_ID:-}" != "${CI_MERGE_REQUEST_PROJECT_ID:-}" ]; then
        echo "samebits was skipped: a merge request from a fork has no SAMEBITS_TOKEN."
        exit 0
      fi
    - |
      if [ -n "${SAMEBITS_VERSION:-}" ]; then
        prefix=$(mktemp -d) archive=samebits-$SAMEBITS_VERSION-$(uname -m)-linux.tar.gz
        curl --fail --silent --show-error --location --retry 3 --output "$prefix/$archive" "${SAMEBITS_RELEASES:?}/v$SAMEBITS_VERSION/$archive"
        echo "${SAMEBITS_SHA256:?}  $prefix/$archive" | sha256sum --check
        tar --extract --file "$prefix/$archive" --strip-components 1 --directory "$prefix"
        PATH=$prefix/bin:$PATH
      elif ! command -v samebits >/dev/null; then
        commit=$(git ls-remote "${SAMEBITS_REPOSITORY:?}" HEAD | cut -f 1)
        prefix=$CI_PROJECT_DIR/.samebits-cache/${commit:?}
        if [ ! -x "$prefix/bin/samebits" ]; then
          rm -rf .samebits-cache
          # Outside the checkout, the project's own toolchain file and cargo settings do not apply.
          (cd "$(mktemp -d)" && env -u RUSTUP_TOOLCHAIN -u RUSTFLAGS -u CARGO_BUILD_TARGET \
            cargo install --locked --root "$prefix" --git "$SAMEBITS_REPOSITORY" --rev "$commit" samebits)
        fi
        PATH=$prefix/bin:$PATH
      fi
    - ref=${CI_MERGE_REQUEST_REF_PATH:-${CI_COMMIT_TAG:+refs/tags/}$CI_COMMIT_REF_NAME}
    - samebits submit --wait --ref "$ref" --junit samebits.xml ${SAMEBITS_AGAINST:+"--against=$SAMEBITS_AGAINST"} "$(realpath -sm -- "$SAMEBITS_RECIPE")"
  artifacts:
    when: always
    reports:
      junit: samebits.xml
