#!/bin/sh
# Applies $TMPDIR/patch to this folder.
#
# A patch stands for a commit to come, so it must not make a clean checkout dirty: version tools would then add a mark,
# or today's date, to the artifacts.
set -eu

if [ -d .git ]; then
    # shellcheck disable=SC2016
    git apply --numstat -z <"$TMPDIR/patch" | cut -z -f 3- | GIT_LITERAL_PATHSPECS=1 xargs -0 -r -n 1 sh -c \
        '! git diff --quiet -- "$1" || git update-index --assume-unchanged -- "$1" || true' - 2>/dev/null
fi
git apply --whitespace=nowarn <"$TMPDIR/patch"
