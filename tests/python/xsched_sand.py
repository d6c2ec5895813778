from xsched import Platform, PythonCall, PythonPlatform, hookimpl

CARD = "sand:{self.card}"
CALLS = [
    PythonCall("sand:run_on", "{card}", parameters="card"),
    PythonCall("sand:Model.load", parameters="cls", after="setattr(result, 'was_noted', True)"),
    PythonCall("sand:Model.run", CARD),
    PythonCall("sand:Model.deprecated", CARD),
    PythonCall("sand:Model.start", CARD, wait="self.wait"),
    PythonCall("sand:Model.forget", CARD, parameters="self, callback", callback="callback"),
    PythonCall(
        "sand:Model.submit",
        CARD,
        parameters="self, inputs, callback",
        callback="callback",
        refuse="callback(None, error)",
        copy=["inputs"],
    ),
]


class Rock(Platform):
    name = "rock"
    libraries = ("libOpenCL.so*",)

    def why_unavailable(self):
        return "it lacks a header"


@hookimpl
def xsched_platforms():
    sand = PythonPlatform("sand", *CALLS, versions=("2.5", "3"), beneath={"gpu": ["opencl"]})
    return [sand, Rock()]
