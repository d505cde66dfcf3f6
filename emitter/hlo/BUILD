# The passes, in order: syntax, import (to a graph), plan, lower (with codegen and kernels).
cc_library(
    name = "options",
    hdrs = ["options.h"],
    visibility = ["//emitter/hlo:__subpackages__"],
)

cc_library(
    name = "hlo",
    srcs = ["emit.cc"],
    hdrs = [
        "emit.h",
        "options.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//emitter/hlo/import",
        "//emitter/hlo/lower",
        "//format:program_proto",
    ],
)
