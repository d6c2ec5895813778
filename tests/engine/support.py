import tomllib

from tests.support import run


def build_library(folder, name, flags, output_folder):
    recipe = tomllib.loads((folder / "native.toml").read_text())[name]
    sources = [path for pattern in recipe["sources"] for path in folder.glob(pattern)]
    includes = [f"-I{folder / path}" for path in (".", *recipe.get("include", ()))]
    options = ["-fPIC", "-shared", "-pthread", f"-Wl,-soname,{name}", *recipe.get("flags", ())]
    run("cc", "-o", output_folder / name, *sources, *includes, *options, *flags)
    return output_folder / name
