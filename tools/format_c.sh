#!/bin/sh
# Formats the project's C. With --check, it only says what it would change.
set -eu
cd "$(dirname "$0")/.."
[ "${1:-}" = --check ] && action="--dry-run -Werror" || action=-i
# This version does not read .clang-format-ignore itself. It is the one that PoCL's LLVM brings.
tools/require_packages.sh clang-format-15
# shellcheck disable=SC2046,SC2086
git ls-files -z -co --exclude-standard '*.c' '*.h' $(sed -n 's/^[^#]/:!&/p' .clang-format-ignore) |
    xargs -0 clang-format-15 $action
