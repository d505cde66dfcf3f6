load("//build_defs:cc.bzl", "cc_test")

exports_files(
    [
        "callback_test.cc",
        "collective_test.cc",
        "feed_test.cc",
    ],
    visibility = ["//tests/threads:__pkg__"],
)

cc_test(
    name = "thunks_test",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        allow_empty = True,
    ),
    visibility = ["//:__pkg__"],
    deps = [
        "//device/host",
        "//tests/support:programs",
    ],
)
