#!/bin/sh
# URL REV [RECIPE [BASE]], after clone.sh: checks REV out with its submodules, and writes "COMMIT TIME" to ~/commit.
# The file RECIPE, as it is in REV and on the branch BASE, goes to ~/own-recipe and ~/base-recipe.
recipe=${3:-} base=${4:-}
commit=$(resolve "$2")

git -c advice.detachedHead=false checkout --quiet --detach "$commit"
git submodule --quiet update --init --recursive
git log -1 --pretty='format:%H %ct' >"$HOME/commit"

save_recipe() {
    listed=$(git ls-tree "$1" -- "$recipe")
    [ -z "$listed" ] || git cat-file blob "$1:./$recipe" >"$HOME/$2"
}
[ -z "$recipe" ] || save_recipe "$commit" own-recipe
[ -z "$base" ] || save_recipe "refs/remotes/origin/$base" base-recipe
