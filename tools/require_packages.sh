#!/bin/sh
# Installs the Debian packages named that are missing, or says what to install.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If a step fails, install your system's equivalents of: $*" >&2
    exit 0
fi

missing=
for package in "$@"; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || sudo -v; }; then
        echo "Have an administrator run this, then try again: apt-get install$missing" >&2
        exit 1
    fi
fi
echo "Installing$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
