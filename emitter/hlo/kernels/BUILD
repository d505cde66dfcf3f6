load("//build_defs:embed.bzl", "cc_embed")

cc_embed(
    name = "library",
    files = {
        "kAtomics": "atomics.cuh",
        "kBasics": "basics.cuh",
        "kComplex": "complex.cuh",
        "kFourier": "fourier.cuh",
        "kLinearAlgebra": "linear_algebra.cuh",
        "kMath": "math.cuh",
        "kPacked": "packed.cuh",
        "kProduct": "product.cuh",
        "kRandom": "random.cuh",
        "kReduce": "reduce.cuh",
        "kPersistent": "persistent.cuh",
        "kSort": "sort.cuh",
    },
    visibility = ["//emitter/hlo/printing:__pkg__"],
)
