load("//build_defs:cc.bzl", "cc_library")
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
        "packing.cc",
        "shape.cc",
        "sizes.cc",
    ],
    hdrs = [
        "element_type.h",
        "host_array.h",
        "packing.h",
        "shape.h",
        "sizes.h",
    ],
    deps = ["//base"],
)

cc_library(
    name = "element",
    srcs = ["element.cc"],
    hdrs = ["element.h"],
    deps = [":array"],
)

cc_library(
    name = "literal",
    srcs = ["literal.cc"],
    hdrs = ["literal.h"],
    deps = [":element"],
)

cc_library(
    name = "convert",
    srcs = ["convert.cc"],
    hdrs = ["convert.h"],
    deps = [":element"],
)

cc_library(
    name = "compare",
    srcs = ["compare.cc"],
    hdrs = ["compare.h"],
    deps = [":element"],
)

cc_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    deps = [":array"],
)

cc_library(
    name = "npz",
    srcs = ["npz.cc"],
    hdrs = ["npz.h"],
    deps = [
        ":npy",
        "@deps//:miniz",
    ],
)

cc_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        ":array",
        "@deps//:json",
        "@deps//:protobuf",
    ],
)

cc_library(
    name = "foreign_formats",
    srcs = ["foreign_formats.cc"],
    hdrs = ["foreign_formats.h"],
    deps = [
        "//base",
        "@deps//:protobuf",
    ],
)

cc_library(
    name = "program_file",
    srcs = [
        "inline_files.cc",
        "overwrite.cc",
        "program_file.cc",
        "program_forms.h",
        "read_binary.cc",
        "read_text.cc",
        "schema.cc",
        "schema.h",
        "size_limits.cc",
        "size_limits.h",
        "write_text.cc",
    ],
    hdrs = ["program_file.h"],
    deps = [
        ":convert",
        ":foreign_formats",
        ":npy",
        ":program_proto",
    ],
)
