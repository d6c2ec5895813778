#include <xsched/shim/watcher.h>

__attribute__((constructor)) static void announce_shim(void) { xs_tell_watcher(XS_SHIM_LOADED); }
