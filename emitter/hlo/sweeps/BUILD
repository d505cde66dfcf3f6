load("//build_defs:cc.bzl", "cc_library")

cc_library(
    name = "sweeps",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//emitter/hlo:__subpackages__"],
    deps = [
        "//emitter/hlo:target",
        "//emitter/hlo/graph",
    ],
)
