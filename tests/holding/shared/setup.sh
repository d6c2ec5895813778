# Gives a script a folder and a server of its own, and ends the processes in $started at its end.
shared=$(cd "$(dirname "$0")/shared" && pwd)
export CPATH="$shared"
set -u
T=$(mktemp -d)
export XSCHED_SOCKET=$T/run/socket XSCHED_STATE_DIR=$T/state XSCHED_CONFIG=/dev/null XDG_RUNTIME_DIR=$T
export XSCHED_CACHE_DIR=${XSCHED_CACHE_DIR:-$T/cache}
started=
trap 'kill $started 2>/dev/null; xsched server --stop >/dev/null 2>&1; rm -rf "$T"' EXIT
cd "$T"
