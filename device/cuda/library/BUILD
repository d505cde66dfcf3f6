load("@cuda//:defs.bzl", "HAS_CUDA", "HAS_CUDNN")

CUDNN_SOURCES = [
    "convolution.cc",
    "cudnn.cc",
    "cudnn.h",
    "cudnn_graph.cc",
    "cudnn_graph.h",
]

cc_library(
    name = "library",
    srcs = [
        "backends.h",
        "cublaslt.cc",
        "cublaslt.h",
        "cuda_libraries.cc",
        "fft.cc",
        "gemm.cc",
    ] + (CUDNN_SOURCES if HAS_CUDNN else ["no_cudnn.cc"]),
    hdrs = ["cuda_libraries.h"],
    target_compatible_with = [] if HAS_CUDA else ["@platforms//:incompatible"],
    visibility = ["//device/cuda:__pkg__"],
    deps = [
        "//device/cuda:driver",
        "//device/library",
    ],
)
