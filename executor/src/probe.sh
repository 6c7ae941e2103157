#!/bin/sh
# probe.sh versions|names LOCALE ZONE...: prints the tools that a build would find, whether bash and dash are
# there, whether LOCALE loads, and the missing time zones.
# It asks for nothing but a shell, which may be all that an image has.

report() {
    name=$1
    shift
    if printed=$("$@" 2>/dev/null) && [ -n "$printed" ]; then
        printf '%s\n' "$printed" | { IFS= read -r line; printf 'tool %s %.200s\n' "$name" "$line"; }
    fi
}

for tool in cc c++ gcc g++ clang clang++ ld ar make cmake ninja rustc cargo go javac python3 node git tar xz buildah; do
    case $1-$tool in
    names-*) ! command -v "$tool" >/dev/null || echo "tool $tool installed" ;;
    *-go) report go go version & ;;
    *) report "$tool" "$tool" --version & ;;
    esac
done
shift
[ ! -x /bin/bash ] || [ ! -x /bin/dash ] || echo "both shells"
report glibc getconf GNU_LIBC_VERSION &
# It warns of any part that does not load.
[ "$(LC_ALL=$1 locale charmap 2>&1)" != UTF-8 ] || echo "locale loads"
shift
for zone; do
    [ -f "/usr/share/zoneinfo/$zone" ] || echo "lacks $zone"
done
wait
