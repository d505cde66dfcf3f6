load("@cuda//:defs.bzl", "HAS_CUDA")

# No CUDA type leaves this folder, but for tests that play the part of an embedder.
package(default_visibility = [
    "//device/cuda:__subpackages__",
    "//tests:__subpackages__",
])

NEEDS_TOOLKIT = [] if HAS_CUDA else ["@platforms//:incompatible"]

DRIVER = [
    "capture",
    "driver",
]

cc_library(
    name = "driver",
    srcs = [name + ".cc" for name in DRIVER],
    hdrs = [name + ".h" for name in DRIVER],
    target_compatible_with = NEEDS_TOOLKIT,
    deps = [
        "//device",
        "@cuda//:headers",
    ],
)
