load("//build_defs:cc.bzl", "cc_library")

cc_library(
    name = "library",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["host_libraries.h"],
    ),
    hdrs = ["host_libraries.h"],
    visibility = ["//device/host:__pkg__"],
    deps = [
        "//device/library",
        "//device/library/eigen",
        "@deps//:eigen",
    ],
    # Each implementation registers itself.
    alwayslink = True,
)
