load("//build_defs:cc.bzl", "cc_library")

cc_library(
    name = "pjrt",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//arrays",
        "//device:registry",
        "//emitter/hlo",
        "@pjrt//:headers",
    ],
)
