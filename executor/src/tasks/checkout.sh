#!/bin/sh
# URL REV [RECIPE [BASE]], after clone.sh: checks REV out with its submodules and LFS files, and writes "COMMIT TIME" to
# ~/commit, and the commit to ~/unreachable if no branch or tag leads to it.
# The file RECIPE, as it is in REV and on the branch BASE, goes to ~/own-recipe and ~/base-recipe.
recipe=${3:-} base=${4:-}
commit=$(resolve "$2")

# A worker has no SSH key, so such a URL is fetched over HTTP: from the source's own server if that is its host.
fetch_over_http() {
    case $1 in
    ssh://*) prefix=$(printf %s "$1" | cut -d / -f 1-3)/ host=${1#ssh://} ;;
    *://* | ./* | ../*) return 0 ;;
    *:*) prefix=${1%%:*}: host=$1 ;;
    *) return 0 ;;
    esac
    host=${host%%[:/]*}
    host=${host#*@}
    case ${server:?} in
    *://"$host" | *://"$host":*) replacement=$server ;;
    *) replacement=https://$host ;;
    esac
    git config --global --add "url.$replacement/.insteadOf" "$prefix"
}

# A build has no LFS filter, so git must not compare these files with their pointers.
fetch_lfs_files() {
    git ls-files -z ':(attr:filter=lfs)' >"$HOME/lfs-files"
    [ -s "$HOME/lfs-files" ] || return 0
    command -v git-lfs >/dev/null || refuse "the source uses Git LFS, and the worker lacks git-lfs (Debian: apt install git-lfs)"
    git lfs install --skip-repo --skip-smudge >/dev/null
    git -c lfs.storage="$HOME/lfs" lfs pull --include '' --exclude ''
    git update-index -z --assume-unchanged --stdin <"$HOME/lfs-files"
}

complete_checkout() {
    fetch_lfs_files
    [ -f .gitmodules ] || return 0
    git config --file .gitmodules --get-regexp '^submodule\..*\.url$' | while read -r line; do
        fetch_over_http "${line##* }"
    done
    git submodule --quiet update --init
    # shellcheck disable=SC2016
    git submodule --quiet foreach 'printf "%s\n" "$PWD"' | while IFS= read -r folder; do
        (cd "$folder" || exit; complete_checkout) </dev/null
    done
}

export GIT_LFS_SKIP_SMUDGE=1
git -c advice.detachedHead=false checkout --quiet --detach "$commit"
complete_checkout
git log -1 --pretty='format:%H %ct' >"$HOME/commit"
git rev-list -n 1 "$commit" --not --remotes --tags >"$HOME/unreachable"

save_recipe() {
    listed=$(git ls-tree "$1" -- "$recipe")
    [ -z "$listed" ] || git cat-file blob "$1:./$recipe" >"$HOME/$2"
}
[ -z "$recipe" ] || save_recipe "$commit" own-recipe
[ -z "$base" ] || save_recipe "refs/remotes/origin/$base" base-recipe
