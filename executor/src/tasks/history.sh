#!/bin/sh
# URL GOOD BAD MOST, after clone.sh: writes "COMMIT SUBJECT" to ~/commits for GOOD and each first parent from there to BAD.
good=$(resolve "$2") || refuse "the repository has no commit called $2"
bad=$(resolve "$3") || refuse "the repository has no commit called $3"
[ "$good" != "$bad" ] || refuse "$2 and $3 are the same commit"
git merge-base --is-ancestor "$good" "$bad" || refuse "$2 is not an ancestor of $3"
[ "$(git rev-list --count --first-parent "$good..$bad")" -le "$4" ] || refuse "there are over $4 commits from $2 to $3"

# GOOD may lie on a branch that was merged, and the first parents before that merge do not hold it.
git rev-list --ancestry-path "$good..$bad" >"$HOME/descendants"
format='tformat:%H %<(50,trunc)%s'
{
    git log -1 --pretty="$format" "$good"
    git log --first-parent --reverse --pretty="$format" "$good..$bad" | grep -aFf "$HOME/descendants"
} >"$HOME/commits"
