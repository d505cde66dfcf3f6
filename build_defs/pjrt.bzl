"""A repository with the headers of PJRT's C interface. XLA has no package, so they come from TensorFlow's wheel."""

_VERSION = "2.22.1"

_BUILD = """cc_library(
    name = "headers",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

def _pjrt_headers_impl(ctx):
    result = ctx.execute([ctx.path(Label("//:tools/pjrt_headers.sh")), _VERSION], timeout = 3600)
    if result.return_code != 0:
        fail("Could not get PJRT's headers: " + result.stderr)
    ctx.symlink(result.stdout.strip(), "include")
    ctx.file("BUILD", _BUILD)

pjrt_headers = repository_rule(implementation = _pjrt_headers_impl, local = True)
