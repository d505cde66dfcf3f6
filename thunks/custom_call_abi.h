// What CustomCall and Callback thunks call. Plain C, so that a plugin needs this header and nothing else of thunkrt.
//
// Structs only ever grow at their end, and `struct_size` says how much of one is there.
#ifndef THUNKRT_THUNKS_CUSTOM_CALL_ABI_H_
#define THUNKRT_THUNKS_CUSTOM_CALL_ABI_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct thunkrt_call_buffer {
  size_t struct_size;
  // Dense and row-major, in the device's memory. Null during `prepare`, and it may differ from one `run` to the next.
  void* data;
  int64_t bytes;
  // "f32", "s32", ...
  const char* element_type;
  const int64_t* dims;
  int32_t rank;
  // Not 0 if the thunk declares it write or read_write.
  int32_t writable;
} thunkrt_call_buffer;

// One CustomCall thunk in one executor. Only one thread at a time is given it.
typedef struct thunkrt_call {
  size_t struct_size;
  // The CUstream to enqueue on, with the device's primary context current. It may be capturing, and may differ from one
  // `run` to the next. Null during `prepare`, and on the host device, where `run` does its work before it returns.
  void* stream;
  const thunkrt_call_buffer* const* buffers;
  size_t buffer_count;
  const char* const* attribute_names;
  const char* const* attribute_values;
  size_t attribute_count;
  // Aligned to 256 bytes; keeps nothing between runs. `prepare` may add to `scratch_bytes`.
  void* scratch;
  int64_t scratch_bytes;
  // For `prepare` to set: handles and plans that `run` uses and `release` frees.
  void* state;
  void* user_data;
  // Where a function that fails writes why, as a C string.
  char* error;
  size_t error_capacity;
} thunkrt_call;

// `prepare` and `run` return 0, or else fill `error`. They must not throw.
typedef struct thunkrt_function {
  size_t struct_size;
  const char* name;
  // "cuda" or "host" for a CustomCall. "callback" is for Callback thunks on either device: `run` then gets the operands
  // and the results, which are writable, in host memory. It has no stream, attributes, scratch, `prepare` or `release`.
  const char* platform;
  // Not 0 promises that `run` only enqueues kernels, copies and memsets, the same ones for the same arguments, and
  // never waits for the device. It is then called to be recorded, once on scratch memory and again when addresses
  // change, instead of on each execution.
  int32_t recordable;
  // Optional. Called at load: the place to refuse shapes and attributes.
  int (*prepare)(thunkrt_call* call);
  int (*run)(thunkrt_call* call);
  // Optional. Called once after a `prepare` that succeeded, when no work is in flight.
  void (*release)(void* state);
  void* user_data;
} thunkrt_function;

// What a plugin exports: its functions, ending with a null pointer.
__attribute__((visibility("default"))) const thunkrt_function* const* thunkrt_plugin_functions(void);

#ifdef __cplusplus
}
#endif

#endif  // THUNKRT_THUNKS_CUSTOM_CALL_ABI_H_
