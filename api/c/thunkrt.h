// The C interface of thunkrt, and all that libthunkrt.so exports. docs/embedding.md is the guide.
//
// Errors. A function that can fail returns null on success, or else an error for the caller to free; a handle that it
// was to give is then null. No exception leaves the library, and it neither aborts nor prints.
//
// Handles. Each keeps alive what it needs, so they may be freed in any order, also while their work is in flight.
// Freeing null does nothing. A stream or an executor is for one thread at a time; all others are for any.
//
// Structs. Zero one, and set `struct_size` to its sizeof: THUNKRT_STRUCT(thunkrt_run_options). Zero is the default of
// every field, and a null pointer stands for a struct of defaults. Structs only ever grow at their end, so a program
// keeps working with later versions of the library. Nothing that a struct points to is used after the call, unless its
// comment says so.
#ifndef THUNKRT_API_C_THUNKRT_H_
#define THUNKRT_API_C_THUNKRT_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#ifdef __cplusplus
#define THUNKRT_STRUCT(type)            \
  ([] {                                 \
    type zeroed{};                      \
    zeroed.struct_size = sizeof zeroed; \
    return zeroed;                      \
  }())
#else
#define THUNKRT_STRUCT(type) ((type){.struct_size = sizeof(type)})
#endif

// Goes up when functions or fields are added. The library's must be at least the header's.
#define THUNKRT_ABI_VERSION 4
int32_t thunkrt_abi_version(void);

// ---- Errors

typedef struct thunkrt_error thunkrt_error;

typedef enum thunkrt_code {
  THUNKRT_OK = 0,
  // The run was stopped, by thunkrt_executor_cancel() or by its timeout.
  THUNKRT_CANCELLED = 1,
  THUNKRT_TIMED_OUT = 2,
  // A program, argument or call was refused.
  THUNKRT_INVALID = 3,
  // There is no such file, device, library or function.
  THUNKRT_NOT_FOUND = 4,
  THUNKRT_UNSUPPORTED = 5,
  // Memory, or a stated limit.
  THUNKRT_EXHAUSTED = 6,
  // The device, a library, a custom call, a callback or an Assert failed.
  THUNKRT_FAILED = 7
} thunkrt_code;

thunkrt_code thunkrt_error_code(const thunkrt_error* error);
// Valid until the error is freed.
const char* thunkrt_error_message(const thunkrt_error* error);
void thunkrt_error_free(thunkrt_error* error);

// ---- Programs: verified, immutable, and of no device

typedef struct thunkrt_program thunkrt_program;

typedef struct thunkrt_hlo_options {
  size_t struct_size;
  // What errors call the text.
  const char* name;
  // Not 0 lets products and convolutions of default precision use TF32.
  int64_t allow_tf32;
} thunkrt_hlo_options;

// A .txtpb or .binpb file. Its weights files are opened by thunkrt_executable_load().
thunkrt_error* thunkrt_program_read(const char* path, thunkrt_program** program);
// The text or the binary form of program.proto's Program. The files that it names are relative to the current folder.
thunkrt_error* thunkrt_program_from_text(const char* text, size_t size, thunkrt_program** program);
thunkrt_error* thunkrt_program_from_binary(const void* bytes, size_t size, thunkrt_program** program);
thunkrt_error* thunkrt_program_from_hlo(const char* text, size_t size, const thunkrt_hlo_options* options,
                                        thunkrt_program** program);
void thunkrt_program_free(thunkrt_program* program);

typedef enum thunkrt_role {
  THUNKRT_INPUT = 1,
  THUNKRT_OUTPUT = 2,
  THUNKRT_IN_OUT = 3,
  THUNKRT_INFEED = 4,
  THUNKRT_OUTFEED = 5
} thunkrt_role;

// A buffer that the caller binds, or the arrays of a feed; dense and row-major. The pointers are valid as long as the
// program. With run-time sizes, `dims` and `bytes` are the largest at any corner of their bounds.
typedef struct thunkrt_port {
  size_t struct_size;
  const char* name;
  // "f32", "s32", ...
  const char* element_type;
  const int64_t* dims;
  int64_t rank;
  int64_t bytes;
  // A thunkrt_role.
  int32_t role;
  // Not 0 if it is in pinned host memory instead of the device's.
  int32_t in_host_memory;
} thunkrt_port;

size_t thunkrt_program_parameter_count(const thunkrt_program* program);
thunkrt_error* thunkrt_program_parameter(const thunkrt_program* program, size_t index, thunkrt_port* port);
size_t thunkrt_program_feed_count(const thunkrt_program* program);
thunkrt_error* thunkrt_program_feed(const thunkrt_program* program, size_t index, thunkrt_port* port);
// The names of the callbacks that an executor must be given. Each is valid as long as the program; null past the last.
size_t thunkrt_program_callback_count(const thunkrt_program* program);
const char* thunkrt_program_callback(const thunkrt_program* program, size_t index);

// An integer that each run is given. The pointers are valid as long as the program.
typedef struct thunkrt_size {
  size_t struct_size;
  const char* name;
  // Both are inclusive.
  int64_t min;
  int64_t max;
  // "", or a further upper bound as an expression of earlier sizes.
  const char* at_most;
} thunkrt_size;

size_t thunkrt_program_size_count(const thunkrt_program* program);
thunkrt_error* thunkrt_program_size(const thunkrt_program* program, size_t index, thunkrt_size* size);
// A parameter at these sizes, which are one for each of the program's, in order. `dims` has room for the parameter's
// rank. It and `bytes` may each be null.
thunkrt_error* thunkrt_program_parameter_shape(const thunkrt_program* program, size_t index, const int64_t* sizes,
                                               size_t size_count, int64_t* dims, int64_t* bytes);

// ---- Devices, streams and memory

typedef struct thunkrt_device thunkrt_device;
typedef struct thunkrt_stream thunkrt_stream;
typedef struct thunkrt_memory thunkrt_memory;

typedef struct thunkrt_device_options {
  size_t struct_size;
  // Where compiled kernels are kept: the user's cache if null, and nowhere if "".
  const char* cache_directory;
} thunkrt_device_options;

// `id` is "host", "cuda:N", "cuda" for cuda:0, or "auto" for the first GPU if there is one and else the host.
thunkrt_error* thunkrt_device_open(const char* id, const thunkrt_device_options* options, thunkrt_device** device);
// "host" or "cuda:N".
const char* thunkrt_device_id(const thunkrt_device* device);
void thunkrt_device_free(thunkrt_device* device);

// A new stream, which does not wait for the default stream. Freeing it waits for its work.
thunkrt_error* thunkrt_stream_create(thunkrt_device* device, thunkrt_stream** stream);
// Stands for the caller's CUstream or cudaStream_t, of the device's primary context; null is the legacy default stream.
// That stream must exist during calls on this one, and as long as memory allocated from this one. Freeing does not
// wait.
thunkrt_error* thunkrt_stream_wrap(thunkrt_device* device, void* native_stream, thunkrt_stream** stream);
// The CUstream; null on the host device.
void* thunkrt_stream_native(const thunkrt_stream* stream);
// Enqueues a copy between any of device and host memory, which must stay until the copy has ended.
thunkrt_error* thunkrt_stream_copy(thunkrt_stream* stream, void* to, const void* from, int64_t bytes);
thunkrt_error* thunkrt_stream_wait(thunkrt_stream* stream);
void thunkrt_stream_free(thunkrt_stream* stream);

// For callers with no device memory of their own. It is for the stream's work from now on, and is given back after the
// work that the stream holds when it is freed.
thunkrt_error* thunkrt_memory_allocate(thunkrt_stream* stream, int64_t bytes, thunkrt_memory** memory);
// Pinned host memory, which no work may still use when it is freed.
thunkrt_error* thunkrt_memory_allocate_pinned(thunkrt_device* device, int64_t bytes, thunkrt_memory** memory);
void* thunkrt_memory_data(const thunkrt_memory* memory);
void thunkrt_memory_free(thunkrt_memory* memory);

// The caller's own device memory. The functions and `user_data` are kept, and may be called from any thread, until all
// memory has been released.
typedef struct thunkrt_allocator {
  size_t struct_size;
  // Gives memory that is aligned to 256 bytes and that no work still uses, or null if there is not enough.
  void* (*allocate)(void* user_data, int64_t bytes);
  // Called when none of thunkrt's work uses it any more.
  void (*release)(void* user_data, void* data, int64_t bytes);
  void* user_data;
} thunkrt_allocator;

// ---- What several programs can share

// One device copy of the constants and weights that the executables loaded with it have in common.
typedef struct thunkrt_constant_pool thunkrt_constant_pool;

thunkrt_error* thunkrt_constant_pool_create(thunkrt_constant_pool** pool);
// The memory that they take at present, which belongs to the executables.
int64_t thunkrt_constant_pool_bytes(const thunkrt_constant_pool* pool);
void thunkrt_constant_pool_free(thunkrt_constant_pool* pool);

// One arena for several executors, whose runs then follow one another on whichever streams and threads they are.
typedef struct thunkrt_arena thunkrt_arena;

// Until it is supplied with memory, it grows as runs need, from `allocator` or, if that is null, from the device.
thunkrt_error* thunkrt_arena_create(thunkrt_device* device, const thunkrt_allocator* allocator, thunkrt_arena** arena);
// The most that its executors have needed so far. Those with sizes count from the start with the corners of their
// bounds.
int64_t thunkrt_arena_needed_bytes(const thunkrt_arena* arena);
// Waits for the runs so far, and replaces its memory with the caller's: on the device, aligned to 256 bytes, and used
// by no other work. From then on it never allocates, and a run that does not fit is refused. The memory must stay until
// it is replaced, or the arena and its executors have all been freed.
thunkrt_error* thunkrt_arena_supply(thunkrt_arena* arena, void* data, int64_t bytes);
void thunkrt_arena_free(thunkrt_arena* arena);

// ---- Executables: a program's kernels and constants on one device

typedef struct thunkrt_executable thunkrt_executable;

typedef struct thunkrt_executable_options {
  size_t struct_size;
  // For the constants.
  const thunkrt_allocator* allocator;
  thunkrt_constant_pool* constant_pool;
} thunkrt_executable_options;

thunkrt_error* thunkrt_executable_load(const thunkrt_program* program, thunkrt_device* device,
                                       const thunkrt_executable_options* options, thunkrt_executable** executable);
void thunkrt_executable_free(thunkrt_executable* executable);

// ---- Queues: the arrays of one Infeed or Outfeed, in host memory

typedef struct thunkrt_queue thunkrt_queue;

// For the program's feed `name`. It holds up to `capacity` arrays.
thunkrt_error* thunkrt_queue_create(const thunkrt_program* program, const char* name, int64_t capacity,
                                    thunkrt_queue** queue);
// Copies one array in. Waits while the queue is full, and fails once it is closed.
thunkrt_error* thunkrt_queue_push(thunkrt_queue* queue, const void* data, int64_t bytes);
// Copies one array out. Waits while the queue is empty and open; `*received` is 0 once it is empty and closed.
thunkrt_error* thunkrt_queue_pop(thunkrt_queue* queue, void* data, int64_t bytes, int32_t* received);
// Ends all waits. A run never closes a queue.
void thunkrt_queue_close(thunkrt_queue* queue);
// No call may still be using it.
void thunkrt_queue_free(thunkrt_queue* queue);

// ---- Executors: the arena, library plans and graph for runs that follow one another

typedef struct thunkrt_executor thunkrt_executor;
// Defined in custom_call_abi.h.
struct thunkrt_function;

// A parameter that is bound once, such as a cache that several programs keep. The memory stays as long as the executor.
typedef struct thunkrt_state {
  const char* name;
  void* data;
  int64_t bytes;
} thunkrt_state;

typedef struct thunkrt_executor_options {
  size_t struct_size;
  // For the arena.
  const thunkrt_allocator* allocator;
  // What CustomCall and Callback thunks may name: functions, which are kept, and the paths of plugins.
  const struct thunkrt_function* const* functions;
  size_t function_count;
  const char* const* plugins;
  size_t plugin_count;
  // These are on unless 0. Thunk by thunk instead of as one graph:
  int32_t stream_mode;
  // Time the libraries' algorithms instead of taking their heuristic:
  int32_t tune;
  // Only algorithms that give the same bits on every run:
  int32_t deterministic;
  // The smallest arena, even where that stops thunks from overlapping:
  int32_t compact_arena;
  // In place of an arena of its own.
  thunkrt_arena* arena;
  const thunkrt_state* state;
  size_t state_count;
  // For how many combinations of sizes the plans and graphs are kept, the latest used. 0 leaves that to the library.
  int64_t kept_sizes;
  // Any option by name, as "overlap=false" or "max_workspace_bytes=0". These override the fields above. The names are
  // in docs/embedding.md, and the error for an unknown one lists them.
  const char* const* settings;
  size_t setting_count;
} thunkrt_executor_options;

typedef struct thunkrt_binding {
  void* data;
  // At least the parameter's, at the run's sizes.
  int64_t bytes;
} thunkrt_binding;

typedef struct thunkrt_run_options {
  size_t struct_size;
  // Stops the run if it has not ended so long after the call. 0 is never.
  double timeout_seconds;
  // One for each of the program's feeds, in any order.
  thunkrt_queue* const* queues;
  size_t queue_count;
  // One for each of the program's sizes, in order.
  const int64_t* sizes;
  size_t size_count;
} thunkrt_run_options;

thunkrt_error* thunkrt_executor_create(const thunkrt_executable* executable, const thunkrt_executor_options* options,
                                       thunkrt_executor** executor);
// Starts a run on `stream`, with one binding for each parameter that is not state, in order. A program that is fully
// recorded returns at once, unless the sizes are new and must be planned. The buffers must stay until the run has
// ended. Inputs may overlap one another, and nothing else may overlap.
//
// If the caller is capturing the stream, the run joins that graph instead, with an arena of its own. The graph keeps
// what it needs after the executor is freed.
thunkrt_error* thunkrt_executor_run(thunkrt_executor* executor, thunkrt_stream* stream, const thunkrt_binding* bindings,
                                    size_t binding_count, const thunkrt_run_options* options);
// Waits for the runs so far, and says if one was stopped. Its outputs are then unspecified, and it can run again.
thunkrt_error* thunkrt_executor_wait(thunkrt_executor* executor);
// Stops the runs that have not been waited for. It may be called from any thread, and from a signal handler.
void thunkrt_executor_cancel(thunkrt_executor* executor);
int64_t thunkrt_executor_arena_bytes(const thunkrt_executor* executor);
// One of the thunks that cannot be recorded, and why; null past the last. If there is none, a run is one launch.
const char* thunkrt_executor_host_driven(const thunkrt_executor* executor, size_t index);
// Waits for its runs.
void thunkrt_executor_free(thunkrt_executor* executor);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif  // THUNKRT_API_C_THUNKRT_H_
