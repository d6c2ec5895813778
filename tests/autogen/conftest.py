import os

import pytest

from tests.autogen.support import DRIVERS, build_library


@pytest.fixture(scope="module", autouse=True)
def strict_builds_in_a_scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XSCHED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XSCHED_CFLAGS", os.environ.get("XSCHED_CFLAGS", "") + " -Werror")
        yield


@pytest.fixture(scope="session")
def odd_library(tmp_path_factory):
    script = f"-Wl,--version-script={DRIVERS / 'odd.map'}"
    return build_library(tmp_path_factory.mktemp("odd") / "libodd.so.3", DRIVERS / "odd.c", script)


@pytest.fixture(scope="session")
def tick_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("tick") / "libtick.so", DRIVERS / "tick.c")
