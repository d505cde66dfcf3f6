load("//build_defs:embed.bzl", "cc_embed")

package(default_visibility = ["//device:__subpackages__"])

cc_embed(
    name = "preludes",
    files = {
        "kCudaPrelude": "cuda_prelude.cuh",
        "kHostAbi": "host_abi.h",
        "kHostEntry": "host_entry.cuh",
        "kHostMath": "host_math.cuh",
        "kHostPrelude": "host_prelude.cuh",
        "kPrelude": "prelude.cuh",
    },
)

cc_library(
    name = "host_abi",
    hdrs = ["host_abi.h"],
)
