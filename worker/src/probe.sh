#!/bin/sh
# probe.sh LOCALE: prints the tools that a build would find, and whether LOCALE loads.

report() {
    name=$1
    shift
    if printed=$("$@" 2>/dev/null) && [ -n "$printed" ]; then
        printf 'tool %s %.200s\n' "$name" "$(printf '%s\n' "$printed" | head -n 1)"
    fi
}

for tool in cc c++ gcc g++ clang clang++ ld ar make cmake ninja rustc cargo javac python3 node git tar xz; do
    report "$tool" "$tool" --version &
done
report go go version &
report glibc getconf GNU_LIBC_VERSION &
echo "charmap $(LC_ALL=$1 locale charmap 2>/dev/null)"
wait
