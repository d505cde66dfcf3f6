load("//build_defs:cc.bzl", "cc_test")

cc_test(
    name = "pjrt_test",
    srcs = ["pjrt_test.cc"],
    visibility = ["//:__pkg__"],
    deps = [
        "//pjrt",
        "//tests/support:programs",
    ],
)
