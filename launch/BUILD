cc_library(
    name = "launch",
    srcs = ["launch_dimensions.cc"],
    hdrs = ["launch_dimensions.h"],
    visibility = ["//visibility:public"],
    deps = ["//base"],
)
