# The stand-in for the host's C++ compiler. tools.py puts `compile` and $libraries before this.
#
# An installed mlir-aie has its test_utils library under runtime_lib/ARCH/test_lib. A checkout has
# only the source, in runtime_lib/test_lib, so that is taken instead and compiled when it is linked.
source=
linked=
for word; do
    case $word in
    -[IL]*/runtime_lib/*/test_lib/*)
        source=${word#-?}
        source=${source%/runtime_lib/*}/runtime_lib/test_lib
        ;;
    -ltest_utils) linked=yes ;;
    esac
done
if [ -n "$linked" ] && [ -f "$source/test_utils.cpp" ]; then
    compile -std=c++23 -DTEST_UTILS_USE_XRT -c "$source/test_utils.cpp" \
        -o "$libraries/libtest_utils.a" || exit
fi
compile "$@" ${source:+"-I$source"}
