load("//build_defs:cc.bzl", "cc_test")

# ./bazelw test --config=tsan //tests/threads:threads_test
#
# The other folders' tests that use several threads. They are one binary, without the HLO emitter, because
# ThreadSanitizer needs a build of its own.
cc_test(
    name = "threads_test",
    srcs = [
        "timed_lock.cc",
        "//examples/serving:serving_test.cc",
        "//tests/arrays:fixture.h",
        "//tests/arrays:memory_test.cc",
        "//tests/arrays:order_test.cc",
        "//tests/arrays:stop_test.cc",
        "//tests/runtime:executor_test.cc",
        "//tests/runtime:heap.cc",
        "//tests/runtime:heap.h",
        "//tests/runtime:sharing_test.cc",
        "//tests/runtime:stop_test.cc",
        "//tests/thunks:callback_test.cc",
        "//tests/thunks:collective_test.cc",
        "//tests/thunks:feed_test.cc",
    ],
    # That test repeats what the other serving tests do a thousand times, to measure the heap.
    args = ["--gtest_filter=-*cuda*:*FlatMemory*"],
    data = [
        "//examples/serving:expected.npz",
        "//examples/serving:weights.safetensors",
    ],
    env = {"TSAN_OPTIONS": "allocator_may_return_null=1"},
    tags = ["manual"],
    deps = [
        "//arrays",
        "//device/host",
        "//examples/serving:server",
        "//format:npz",
        "//tests/support:heap_bytes",
        "//tests/support:programs",
    ],
)
