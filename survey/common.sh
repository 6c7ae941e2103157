#!/usr/bin/env bash
# For the scripts beside it: finds the program, and fetches projects.

[ $# -gt 0 ] || cargo build --release --locked
# shellcheck disable=SC2034
samebits=$(realpath "${1:-${CARGO_TARGET_DIR:-../target}/release/samebits}")
work=${SURVEY_DIR:-/var/tmp/samebits-survey}

../scripts/install-packages bubblewrap cmake dpkg-dev g++ golang-go jq libsqlite3-dev locales make tzdata

# Other users cannot read root's toolchains.
if [ ! -d "$work/rust" ]; then
    mkdir -p "$work/rust"
    cp -R "$(rustc --print sysroot)"/{bin,lib} "$work/rust"
fi
export PATH=$work/rust/bin:/usr/bin:/bin:/usr/sbin

# apt-get, with the source packages of this machine's Debian repositories.
apt_sources() {
    apt-get --quiet=2 -o Dir::Etc::SourceList="$work/apt/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$work/apt/lists" -o Dir::Cache="$work/apt" "$@"
}
if [ ! -d "$work/apt" ]; then
    mkdir -p "$work/apt/lists/partial"
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' | sort -u >"$work/apt/sources.list"
    apt_sources update
fi

# fetch KIND PACKAGE [FOLDER]: makes ./source.
fetch() {
    case $1 in
    upstream) apt_sources source --download-only --tar-only "$2" && mkdir source && tar -xf ./*.orig.tar.*[^c] -C source --strip-components=1 ;;
    debian) apt_sources source --download-only "$2" && dpkg-source --extract ./*.dsc source ;;
    installed) apt-get download "$2" && dpkg --extract ./*.deb root && cp -RL "root/$3" source ;;
    crate) CARGO_HOME=$PWD/cargo cargo info "$2" && mv cargo/registry/src/*/* source ;;
    sdist) pip download --no-deps --no-binary "${2%==*}" "$2" && mkdir source && tar -xf ./*.tar.gz -C source --strip-components=1 ;;
    esac
    chown -R 0:0 source
}

recipe_as_json() {
    python3 -c 'import json, sys, tomllib; json.dump(tomllib.load(sys.stdin.buffer), sys.stdout)' <source/samebits.toml
}

# The recipe's variables and commands, as one script. These sources have no commit, so that date is 1980-01-02.
recipe_as_script() {
    recipe_as_json | jq -r '(.env // {} | if .SOURCE_DATE_EPOCH == "commit" then .SOURCE_DATE_EPOCH = "315619200" else . end
        | to_entries[] | @sh "export \(.key)=\(.value)"), (.prepare // empty | "(\(.)\n)"), .build'
}

# enter NAME: makes a fresh folder the working one, with the project and its recipe in ./source.
enter() {
    local kind package folder
    read -r _ kind package folder < <(grep "^$1 " projects)
    rm -rf "${work:?}/$1"
    install -D -m 644 "recipes/$1.toml" "$work/$1/recipe"
    cd "$work/$1" || return
    fetch "$kind" "$package" "$folder" >fetch.log 2>&1
    mv recipe source/samebits.toml
}
