load("//build_defs:proto.bzl", "cc_proto")

package(default_visibility = ["//visibility:public"])

cc_proto(
    name = "program_proto",
    src = "program.proto",
)

cc_library(
    name = "array",
    srcs = [
        "element_type.cc",
        "host_array.cc",
        "shape.cc",
    ],
    hdrs = [
        "element_type.h",
        "host_array.h",
        "shape.h",
    ],
    deps = [
        "//base",
        "@deps//:eigen",
    ],
)
