load("@cuda//:defs.bzl", "HAS_CUDA")
load("//build_defs:cc.bzl", "cc_test")

cc_test(
    name = "device_test",
    srcs = glob(
        ["*.cc"],
        exclude = [] if HAS_CUDA else [
            "cuda_test.cc",
            "deferred_cleanup_test.cc",
            "ptx_cost_test.cc",
        ],
    ),
    visibility = ["//:__pkg__"],
    deps = [
        "//device/host",
        "//tests/support:environment",
        "//tests/support:programs",
    ] + ([
        "//device/cuda",
        "//device/cuda:driver",
    ] if HAS_CUDA else []),
)
