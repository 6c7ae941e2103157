#!/bin/sh
# Begins checkout.sh and history.sh: clones $1 into this folder, and defines `refuse` and `resolve`.
# $1 is a URL, or "upload" for the bare repository in ~/repository.
set -eu
url=$1
server=$(printf %s "$url" | cut -d / -f 1-3)

refuse() {
    printf %s "$1" >"$HOME/refusal"
    exit 1
}

# The token goes to the source's own server alone, and is never written to a file.
if [ -n "${SOURCE_TOKEN:-}" ]; then
    # shellcheck disable=SC2016
    git config --global "credential.$server.helper" '!f() { printf "username=x-access-token\npassword=%s\n" "$SOURCE_TOKEN"; }; f'
fi

# The list binds submodules too, whose URLs no recipe shows.
export GIT_ALLOW_PROTOCOL=https:http:git GIT_TERMINAL_PROMPT=0

allowed=$GIT_ALLOW_PROTOCOL
[ "$url" != upload ] || { url=$HOME/repository allowed="file"; }
from_origin() { GIT_ALLOW_PROTOCOL=$allowed git "$@"; }

# `git describe` needs every commit and tag, but none of the old files.
case $allowed in
file) from_origin clone --quiet --no-checkout -- "$url" . ;;
*) from_origin clone --quiet --no-checkout --filter=blob:none -- "$url" . ;;
esac

known() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }

# A clone lacks what no branch reaches, such as a pull request's head.
resolve() { known "refs/remotes/origin/$1" || known "$1" || { from_origin fetch --quiet -- origin "$1" && known FETCH_HEAD; }; }
