load("//build_defs:embed.bzl", "cc_embed")

# The HLO emitter's kernels include the first two as well.
cc_embed(
    name = "tile_source",
    files = {
        "kAttentionArguments": "attention_arguments.h",
        "kAttentionKernels": "attention.cu",
        "kGroupedGemmKernels": "grouped_gemm.cu",
        "kSweep": "sweep.cuh",
        "kTiles": "tiles.cuh",
    },
    visibility = [
        "//emitter/hlo/printing:__pkg__",
        "//thunks:__pkg__",
    ],
)

cc_library(
    name = "attention_arguments",
    hdrs = ["attention_arguments.h"],
    visibility = ["//thunks:__pkg__"],
)
