load("//build_defs:embed.bzl", "cc_embed")

package(default_visibility = ["//device:__subpackages__"])

cc_embed(
    name = "preludes",
    files = {
        "kCallHost": "call_host.cuh",
        "kCudaPrelude": "cuda_prelude.cuh",
        "kHostAbi": "host_abi.h",
        "kHostEntry": "host_entry.cuh",
        "kHostMath": "host_math.cuh",
        "kHostPrelude": "host_prelude.cuh",
        "kMailboxAbi": "mailbox_abi.h",
        "kPrelude": "prelude.cuh",
    },
)

cc_library(
    name = "host_abi",
    hdrs = ["host_abi.h"],
)

cc_library(
    name = "mailbox_abi",
    hdrs = ["mailbox_abi.h"],
    visibility = [
        "//device:__subpackages__",
        "//thunks:__pkg__",
    ],
)
