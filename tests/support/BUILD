package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "status",
    hdrs = ["status.h"],
    deps = [
        "//base",
        "@deps//:gtest_main",
    ],
)

cc_library(
    name = "harness",
    srcs = ["harness.cc"],
    hdrs = ["harness.h"],
    deps = [
        ":status",
        "//device:registry",
        "//runtime",
    ],
)
