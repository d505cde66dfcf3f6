load("//build_defs:cc.bzl", "cc_library")

cc_library(
    name = "selection",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//emitter/hlo:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//emitter/hlo:target",
        "//emitter/hlo/fusion",
        "//emitter/hlo/sweeps",
    ],
)
