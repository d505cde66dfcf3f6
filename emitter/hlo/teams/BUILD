load("//build_defs:cc.bzl", "cc_library")

cc_library(
    name = "teams",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//emitter/hlo:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//emitter/hlo/selection"],
)
