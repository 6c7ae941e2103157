#!/bin/sh
# checkout.sh URL REV: checks REV out into this folder with its submodules, and writes "COMMIT TIME" to ~/commit.
set -eu
url=$1 rev=$2

# The list binds submodules too, whose URLs no recipe shows.
export GIT_ALLOW_PROTOCOL=https:http:git GIT_TERMINAL_PROMPT=0

# `git describe` needs every commit and tag, but none of the old files.
git clone --quiet --no-checkout --filter=blob:none -- "$url" .

resolve() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }
if ! commit=$(resolve "refs/remotes/origin/$rev" || resolve "$rev"); then
    # A clone lacks what no branch reaches, such as a pull request's head.
    git fetch --quiet -- origin "$rev"
    commit=$(resolve FETCH_HEAD)
fi

git -c advice.detachedHead=false checkout --quiet --detach "$commit"
git submodule --quiet update --init --recursive
git log -1 --format='%H %ct' >"$HOME/commit"
