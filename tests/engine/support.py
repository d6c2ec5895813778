import tomllib

from tests.support import run
from xsched.build import LIBRARY

NATIVE = LIBRARY.parent


def build_library(folder, name, flags, output_folder):
    """Builds a library of a native.toml, with its insides exported for the tests to call."""
    recipe = tomllib.loads((folder / "native.toml").read_text())[name]
    sources = [path for pattern in recipe["sources"] for path in folder.glob(pattern)]
    includes = [f"-I{folder / path}" for path in (".", *recipe.get("include", ()))]
    flags_of_recipe = [flag.format(folder=folder) for flag in recipe.get("flags", ())]
    flags_of_recipe = [flag for flag in flags_of_recipe if "--version-script" not in flag]
    options = [
        "-fPIC",
        "-shared",
        "-pthread",
        f"-Wl,-soname,{name}",
        *flags_of_recipe,
    ]
    run("cc", "-o", output_folder / name, *sources, *includes, *options, *flags)
    return output_folder / name
