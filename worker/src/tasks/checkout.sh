#!/bin/sh
# checkout.sh URL REV [RECIPE [BASE]]: checks REV out into this folder with its submodules, and writes "COMMIT TIME" to
# ~/commit. The file RECIPE, as it is in REV and on the branch BASE, goes to ~/own-recipe and ~/base-recipe.
set -eu
url=$1 rev=$2 recipe=${3:-} base=${4:-}

# The token goes to the source's own server alone, and is never written to a file.
if [ -n "${SOURCE_TOKEN:-}" ]; then
    server=$(printf %s "$url" | cut -d / -f 1-3)
    # shellcheck disable=SC2016
    git config --global "credential.$server.helper" '!f() { printf "username=x-access-token\npassword=%s\n" "$SOURCE_TOKEN"; }; f'
fi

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
git log -1 --pretty='format:%H %ct' >"$HOME/commit"

save_recipe() {
    listed=$(git ls-tree "$1" -- "$recipe")
    [ -z "$listed" ] || git cat-file blob "$1:./$recipe" >"$HOME/$2"
}
[ -z "$recipe" ] || save_recipe "$commit" own-recipe
[ -z "$base" ] || save_recipe "refs/remotes/origin/$base" base-recipe
