load("//build_defs:embed.bzl", "cc_embed")

cc_embed(
    name = "library",
    files = {
        "kAtomics": "atomics.cuh",
        "kBasics": "basics.cuh",
        "kComplex": "complex.cuh",
        "kElimination": "elimination.cuh",
        "kExchange": "exchange.cuh",
        "kFourier": "fourier.cuh",
        "kHouseholder": "householder.cuh",
        "kJacobi": "jacobi.cuh",
        "kMath": "math.cuh",
        "kPacked": "packed.cuh",
        "kProduct": "product.cuh",
        "kRadix": "radix.cuh",
        "kRandom": "random.cuh",
        "kReduce": "reduce.cuh",
        "kPersistent": "persistent.cuh",
        "kSort": "sort.cuh",
        "kStreamed": "streamed.cuh",
        "kTeam": "team.cuh",
        "kTranspose": "transpose.cuh",
    },
    visibility = ["//emitter/hlo/printing:__pkg__"],
)
