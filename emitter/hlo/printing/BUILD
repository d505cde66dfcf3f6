load("//build_defs:cc.bzl", "cc_library")

cc_library(
    name = "printing",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//emitter/hlo:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//emitter/hlo/kernel_form/merging",
        "//emitter/hlo/kernels:library",
        "//thunks/kernels:tile_source",
    ],
)
