# The Solver thunk on the CPU. It is a target of its own because both devices use it, and it is slow to compile.
cc_library(
    name = "eigen",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["solve.h"],
    ),
    hdrs = ["solve.h"],
    visibility = ["//device:__subpackages__"],
    deps = [
        "//device/library",
        "@deps//:eigen",
    ],
)
