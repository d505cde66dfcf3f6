// The C interface of thunkrt, and all that libthunkrt.so exports. docs/c.md is the guide.
//
// Errors. A function that can fail returns null on success, or else an error for the caller to free; a handle that it
// was to give is then null. No exception leaves the library, and it neither aborts nor prints.
//
// Handles. Each keeps alive what it needs, so they may be freed in any order, also while their work is in flight.
// Freeing null does nothing. A builder, a stream, and an executor with its arguments, are each for one thread at a
// time; all others are for any.
//
// Structs. Zero one, and set `struct_size` to its sizeof: THUNKRT_STRUCT(thunkrt_run_options). Zero is the default of
// every field, and a null pointer stands for a struct of defaults. Structs only ever grow at their end, so a program
// keeps working with later versions of the library. Nothing that a struct points to is used after the call, unless its
// comment says so. A struct that the library fills in needs its `struct_size` too.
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
#define THUNKRT_ABI_VERSION 5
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
// For a builder's scope to give. THUNKRT_OK gives null.
thunkrt_error* thunkrt_error_create(thunkrt_code code, const char* message);
void thunkrt_error_free(thunkrt_error* error);

// ---- Arrays in host memory

// Dense and row-major. This struct never grows.
typedef struct thunkrt_array {
  const char* name;
  // "f32[2,3]"
  const char* type;
  const void* data;
  // Exactly those of the type.
  int64_t bytes;
} thunkrt_array;

// Whole or not at all.
thunkrt_error* thunkrt_safetensors_write(const char* path, const thunkrt_array* tensors, size_t tensor_count);
// Copies out a tensor that has exactly this type and so many bytes.
thunkrt_error* thunkrt_safetensors_read(const char* path, const char* name, const char* type, void* data,
                                        int64_t bytes);

// ---- Programs: verified, immutable, and of no device

typedef struct thunkrt_program thunkrt_program;

typedef struct thunkrt_hlo_options {
  size_t struct_size;
  // What errors call the text.
  const char* name;
  // Not 0 lets products and convolutions of default precision use TF32.
  int64_t allow_tf32;
  // What to plan the kernels for: a device of this machine, named as for thunkrt_device_open(), or an architecture such
  // as "sm_80", which needs no GPU. Null is "auto". A GPU with fewer multiprocessors may refuse the program at load.
  const char* target;
  // In place of the device's number, or of that of the architecture's usual card.
  int64_t multiprocessors;
  // The optimisations to switch off, by the names that thunkrt_hlo_optimisation() gives, or "all".
  const char* const* disable;
  size_t disable_count;
} thunkrt_hlo_options;

// These give a name, or null past the last. `description` may be null. The strings are constants.
const char* thunkrt_hlo_optimisation(size_t index, const char** description);
// The emitter's steps and passes in order, for thunkrt_hlo_dump().
const char* thunkrt_hlo_step(size_t index);

// A .txtpb or .binpb file. Its weights files are opened by thunkrt_executable_load().
thunkrt_error* thunkrt_program_read(const char* path, thunkrt_program** program);
// The text or the binary form of program.proto's Program. The files that it names are relative to the current folder.
thunkrt_error* thunkrt_program_from_text(const char* text, size_t size, thunkrt_program** program);
thunkrt_error* thunkrt_program_from_binary(const void* bytes, size_t size, thunkrt_program** program);
thunkrt_error* thunkrt_program_from_hlo(const char* text, size_t size, const thunkrt_hlo_options* options,
                                        thunkrt_program** program);
// As text (.txtpb) or binary (.binpb); whole or not at all. Weights stay in their own file, and a file that the program
// was made from is not overwritten.
thunkrt_error* thunkrt_program_save(const thunkrt_program* program, const char* path);
// It may be "". Valid as long as the program.
const char* thunkrt_program_name(const thunkrt_program* program);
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
// Not 0 if it has a callback, an Assert, a bound that the device checks, or a collective.
int32_t thunkrt_program_calls_host(const thunkrt_program* program);
// Not 0 if its executors need a communicator.
int32_t thunkrt_program_has_collectives(const thunkrt_program* program);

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
// The name of the parameter that says how much of this one's first dimension is the result, or null if all of it is.
const char* thunkrt_program_parameter_length(const thunkrt_program* program, size_t index);
// A parameter at these sizes, which are one for each of the program's, in order. `dims` has room for the parameter's
// rank. It and `bytes` may each be null.
thunkrt_error* thunkrt_program_parameter_shape(const thunkrt_program* program, size_t index, const int64_t* sizes,
                                               size_t size_count, int64_t* dims, int64_t* bytes);
// Refuses sizes that are out of bounds.
thunkrt_error* thunkrt_program_check_sizes(const thunkrt_program* program, const int64_t* sizes, size_t size_count);
// The combinations of sizes that loading verifies and executors plan at the start. The first is the largest. `sizes`
// has room for `size_count` values, one for each of the program's.
size_t thunkrt_program_corner_count(const thunkrt_program* program);
thunkrt_error* thunkrt_program_corner(const thunkrt_program* program, size_t index, int64_t* sizes, size_t size_count);
// The program with these values written in. It has no sizes left.
thunkrt_error* thunkrt_program_with_sizes(const thunkrt_program* program, const int64_t* sizes, size_t size_count,
                                          thunkrt_program** fixed);

// ---- Builders: writing a program, with each call checked as it is made
//
// A call that fails adds no thunk, and the builder can go on. Buffers go by name. Types, and the counts and offsets
// that are strings, may be expressions of the sizes: "f32[n+1,64]", "n*4".

typedef struct thunkrt_builder thunkrt_builder;

typedef enum thunkrt_buffer_kind {
  THUNKRT_BUFFER_TEMPORARY = 0,
  THUNKRT_BUFFER_INPUT = 1,
  THUNKRT_BUFFER_OUTPUT = 2,
  THUNKRT_BUFFER_IN_OUT = 3,
  // A temporary in pinned host memory.
  THUNKRT_BUFFER_PINNED = 4,
  THUNKRT_BUFFER_CONSTANT = 5,
  THUNKRT_BUFFER_WEIGHTS = 6,
  THUNKRT_BUFFER_VIEW = 7
} thunkrt_buffer_kind;

typedef struct thunkrt_buffer {
  size_t struct_size;
  // A thunkrt_buffer_kind. A field that is for another kind is refused.
  int64_t kind;
  const char* name;
  const char* type;
  // A constant's contents.
  const void* data;
  int64_t bytes;
  // Weights: a safetensors file, which is not opened yet, and the tensor if its name is not the buffer's.
  const char* file;
  const char* tensor;
  // A view: of which buffer, and from which byte. With the `index` of a For, it starts `step` bytes on at each trip.
  const char* of;
  const char* offset;
  const char* index;
  const char* step;
  // In place of `index`: an integer scalar that the device reads at each use of the view.
  const char* offset_from;
  // An output: the integer scalar, an output too, that says how much of the first dimension is the result.
  const char* length_from;
} thunkrt_buffer;

// This struct never grows.
typedef struct thunkrt_bytes {
  const void* data;
  size_t size;
} thunkrt_bytes;

typedef struct thunkrt_module {
  size_t struct_size;
  const char* name;
  const char* source;
  // The name and the text of each file that the source may include.
  const char* const* header_names;
  const char* const* header_texts;
  size_t header_count;
  const char* const* defines;
  size_t define_count;
  const char* ptx;
  const thunkrt_bytes* cubins;
  size_t cubin_count;
  const char* const* nvrtc_options;
  size_t nvrtc_option_count;
  // Folders in which the source finds further headers.
  const char* const* include_dirs;
  size_t include_dir_count;
} thunkrt_module;

// Adds the thunks of a nested scope by calling the builder. `part` says which: for a While 0 is the condition and 1 the
// body, and for a Conditional it is the branch. An error that it gives is freed, and fails the call that opened it.
typedef thunkrt_error* (*thunkrt_scope)(thunkrt_builder* builder, int32_t part, void* user_data);

thunkrt_error* thunkrt_builder_create(const char* name, thunkrt_builder** builder);
thunkrt_error* thunkrt_builder_size(thunkrt_builder* builder, const thunkrt_size* size);
// Any but a parameter gets a number after its name if that is taken. `name`, unless it is null, is set to the one that
// it got, which is valid as long as the builder.
thunkrt_error* thunkrt_builder_buffer(thunkrt_builder* builder, const thunkrt_buffer* buffer, const char** name);
thunkrt_error* thunkrt_builder_module(thunkrt_builder* builder, const thunkrt_module* module);
// Adds to a module's source and headers, even after thunks have named it.
thunkrt_error* thunkrt_builder_extend_module(thunkrt_builder* builder, const thunkrt_module* more);
// A sub-program, for Call thunks to name.
thunkrt_error* thunkrt_builder_program(thunkrt_builder* builder, const char* name, const thunkrt_program* program);
// Names the thunks that follow in this scope, for errors and reports. Each string may be null.
thunkrt_error* thunkrt_builder_label(thunkrt_builder* builder, const char* name, const char* origin);
// A thunk of any kind that holds no others, as the text of program.proto's Thunk: "copy { from: 'x' to: 'y' }".
thunkrt_error* thunkrt_builder_thunk(thunkrt_builder* builder, const char* text);
thunkrt_error* thunkrt_builder_sequential(thunkrt_builder* builder, thunkrt_scope scope, void* user_data);
// `index` is null, or an integer temporary that gets the trip number.
thunkrt_error* thunkrt_builder_for(thunkrt_builder* builder, const char* count, const char* index, thunkrt_scope scope,
                                   void* user_data);
// The device reads the integer scalar `count`, from 0 to `bound`, when the loop starts. `index` is as above.
thunkrt_error* thunkrt_builder_steered_for(thunkrt_builder* builder, const char* count, const char* bound,
                                           const char* index, thunkrt_scope scope, void* user_data);
thunkrt_error* thunkrt_builder_while(thunkrt_builder* builder, const char* predicate, thunkrt_scope scope,
                                     void* user_data);
// A pred[] takes branch 0 if true, and else 1. An s32[] takes that branch, or the last if it is out of range.
thunkrt_error* thunkrt_builder_conditional(thunkrt_builder* builder, const char* index, int32_t branch_count,
                                           thunkrt_scope scope, void* user_data);
// Verifies the program. After that the builder can only be freed, unless the error is that an output is not written.
thunkrt_error* thunkrt_builder_build(thunkrt_builder* builder, thunkrt_program** program);
void thunkrt_builder_free(thunkrt_builder* builder);

// ---- Devices, streams and memory

typedef struct thunkrt_device thunkrt_device;
typedef struct thunkrt_stream thunkrt_stream;
typedef struct thunkrt_memory thunkrt_memory;
typedef struct thunkrt_event thunkrt_event;
typedef struct thunkrt_device_list thunkrt_device_list;

// The pointers are valid as long as the device or list that it came from.
typedef struct thunkrt_device_description {
  size_t struct_size;
  // "cuda:0", "NVIDIA H100 80GB HBM3" and "sm_90". The host device's id and architecture are "host".
  const char* id;
  const char* model;
  const char* architecture;
  int64_t memory_bytes;
  int64_t multiprocessors;
  int64_t max_grid[3];
  int64_t max_block[3];
  int64_t max_threads_per_block;
  int64_t max_shared_bytes_per_block;
  int64_t max_blocks_per_cluster;
  // Not 0 if it takes cooperative launches.
  int64_t cooperative;
} thunkrt_device_description;

// The GPUs, then the host device.
thunkrt_error* thunkrt_device_list_create(thunkrt_device_list** list);
size_t thunkrt_device_list_count(const thunkrt_device_list* list);
thunkrt_error* thunkrt_device_list_describe(const thunkrt_device_list* list, size_t index,
                                            thunkrt_device_description* description);
// Why there is no GPU, or "". Valid as long as the list.
const char* thunkrt_device_list_no_gpu_reason(const thunkrt_device_list* list);
void thunkrt_device_list_free(thunkrt_device_list* list);

typedef struct thunkrt_device_options {
  size_t struct_size;
  // Where compiled kernels are kept: the user's cache if null, and nowhere if "".
  const char* cache_directory;
} thunkrt_device_options;

// `id` is "host", "cuda:N", "cuda" for cuda:0, or "auto" for the first GPU if there is one and else the host.
thunkrt_error* thunkrt_device_open(const char* id, const thunkrt_device_options* options, thunkrt_device** device);
// "host" or "cuda:N".
const char* thunkrt_device_id(const thunkrt_device* device);
thunkrt_error* thunkrt_device_describe(const thunkrt_device* device, thunkrt_device_description* description);
void thunkrt_device_free(thunkrt_device* device);

// The caller's own handles, which must outlive the stream. It makes those that are null. The host device has none.
typedef struct thunkrt_stream_options {
  size_t struct_size;
  // A CUstream; for the default stream, CU_STREAM_LEGACY.
  void* native_stream;
  void* cublaslt_handle;
  void* cudnn_handle;
} thunkrt_stream_options;

// A new stream, which does not wait for the default stream. Freeing it waits for its work.
thunkrt_error* thunkrt_stream_create(thunkrt_device* device, thunkrt_stream** stream);
// Stands for the caller's CUstream or cudaStream_t, of the device's primary context; null is the legacy default stream.
// That stream must exist during calls on this one, and as long as memory allocated from this one. Freeing does not
// wait.
thunkrt_error* thunkrt_stream_wrap(thunkrt_device* device, void* native_stream, thunkrt_stream** stream);
thunkrt_error* thunkrt_stream_create_with(thunkrt_device* device, const thunkrt_stream_options* options,
                                          thunkrt_stream** stream);
// The CUstream; null on the host device.
void* thunkrt_stream_native(const thunkrt_stream* stream);
// Enqueues a copy between any of device and host memory, which must stay until the copy has ended.
thunkrt_error* thunkrt_stream_copy(thunkrt_stream* stream, void* to, const void* from, int64_t bytes);
// Likewise, repeating the pattern until `bytes` are written.
thunkrt_error* thunkrt_stream_fill(thunkrt_stream* stream, void* to, int64_t bytes, const void* pattern,
                                   size_t pattern_size);
thunkrt_error* thunkrt_stream_wait(thunkrt_stream* stream);
// Whether all its work has ended, without waiting.
thunkrt_error* thunkrt_stream_is_idle(thunkrt_stream* stream, int32_t* idle);
// An event that is reached when the work enqueued so far has ended.
thunkrt_error* thunkrt_stream_mark(thunkrt_stream* stream, thunkrt_event** event);
// Work enqueued from now on starts after `event`, which may be of any device.
thunkrt_error* thunkrt_stream_wait_for(thunkrt_stream* stream, const thunkrt_event* event);
void thunkrt_stream_free(thunkrt_stream* stream);

thunkrt_error* thunkrt_event_is_reached(const thunkrt_event* event, int32_t* reached);
thunkrt_error* thunkrt_event_wait(const thunkrt_event* event);
// Waits for both events, which are of one device, and gives the device's time between them.
thunkrt_error* thunkrt_event_seconds_since(const thunkrt_event* event, const thunkrt_event* earlier, double* seconds);
void thunkrt_event_free(thunkrt_event* event);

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

// ---- Communicators: one rank each, for programs with collectives. docs/distributed.md is the guide
//
// None of these waits for other ranks; the first executor does. `timeout_seconds` is for how long a rank waits for the
// others, and 0 is the default. A communicator and its executors are for one thread at a time.

typedef struct thunkrt_communicator thunkrt_communicator;

// An ncclUniqueId. This struct never grows.
typedef struct thunkrt_unique_id {
  char bytes[128];
} thunkrt_unique_id;

// All the ranks, in this process. `communicators` gets one for each of `devices`.
thunkrt_error* thunkrt_communicator_create_all(thunkrt_device* const* devices, size_t count, double timeout_seconds,
                                               thunkrt_communicator** communicators);
// One rank makes it and gives it to the others, and it serves them once.
thunkrt_error* thunkrt_unique_id_create(thunkrt_unique_id* id);
thunkrt_error* thunkrt_communicator_join(thunkrt_device* device, const thunkrt_unique_id* id, int32_t rank,
                                         int32_t rank_count, double timeout_seconds,
                                         thunkrt_communicator** communicator);
// Over the ranks of the caller's ncclComm_t, which must outlive it and its executors.
thunkrt_error* thunkrt_communicator_borrow(thunkrt_device* device, void* nccl_comm, double timeout_seconds,
                                           thunkrt_communicator** communicator);
int32_t thunkrt_communicator_rank(const thunkrt_communicator* communicator);
int32_t thunkrt_communicator_rank_count(const thunkrt_communicator* communicator);
// In place of the next run or creation of an executor, which then fails on all ranks.
thunkrt_error* thunkrt_communicator_withdraw(thunkrt_communicator* communicator, const char* reason);
void thunkrt_communicator_free(thunkrt_communicator* communicator);

// ---- Compiling ahead of time

typedef struct thunkrt_compile_options {
  size_t struct_size;
  // Not 0 leaves the kernels' source out.
  int64_t strip_source;
  // A GPU on which the libraries' algorithms are timed. The choices are stored with the program.
  thunkrt_device* tune_on;
  // As in thunkrt_device_options.
  const char* cache_directory;
} thunkrt_compile_options;

// The same program with its kernels compiled for `architectures`, such as "sm_80,sm_90". It runs without NVRTC. This
// call needs NVRTC, but no GPU.
thunkrt_error* thunkrt_program_compile(const thunkrt_program* program, const char* architectures,
                                       const thunkrt_compile_options* options, thunkrt_program** compiled);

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
// What it holds now.
int64_t thunkrt_arena_bytes(const thunkrt_arena* arena);
// Waits for the runs so far, and replaces its memory with the caller's: on the device, aligned to 256 bytes, and used
// by no other work. From then on it never allocates, and a run that does not fit is refused. The memory must stay until
// it is replaced, or the arena and its executors have all been freed.
thunkrt_error* thunkrt_arena_supply(thunkrt_arena* arena, void* data, int64_t bytes);
void thunkrt_arena_free(thunkrt_arena* arena);

// ---- Executables: a program's kernels and constants on one device

typedef struct thunkrt_executable thunkrt_executable;

// Hears how far a load has come. `stage` is "compiling" or "planning". Calls never overlap, but may come from any
// thread.
typedef void (*thunkrt_progress)(void* user_data, const char* stage, int64_t done, int64_t total);

typedef struct thunkrt_executable_options {
  size_t struct_size;
  // For the constants.
  const thunkrt_allocator* allocator;
  thunkrt_constant_pool* constant_pool;
  thunkrt_progress progress;
  void* progress_data;
} thunkrt_executable_options;

thunkrt_error* thunkrt_executable_load(const thunkrt_program* program, thunkrt_device* device,
                                       const thunkrt_executable_options* options, thunkrt_executable** executable);
// As thunkrt_program_with_sizes(). It shares the kernels and constants of the first.
thunkrt_error* thunkrt_executable_with_sizes(const thunkrt_executable* executable, const int64_t* sizes,
                                             size_t size_count, thunkrt_executable** fixed);
// These belong to the executable.
const thunkrt_program* thunkrt_executable_program(const thunkrt_executable* executable);
thunkrt_device* thunkrt_executable_device(thunkrt_executable* executable);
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

// ---- Stop tokens: each stops one run, and has its status and its end. Not for signal handlers

typedef struct thunkrt_stop thunkrt_stop;

thunkrt_error* thunkrt_stop_create(thunkrt_stop** stop);
// Stops the run with THUNKRT_CANCELLED. A run that has ended keeps its results. The first reason stays.
thunkrt_error* thunkrt_stop_cancel(thunkrt_stop* stop);
// Stops it with THUNKRT_FAILED and this message, even if it has ended.
thunkrt_error* thunkrt_stop_fail(thunkrt_stop* stop, const char* message);
// Stops it with THUNKRT_TIMED_OUT after this time. A second time is refused.
thunkrt_error* thunkrt_stop_after(thunkrt_stop* stop, double seconds);
// `dependent` is of a run that uses this one's results, and fails whenever this one does.
thunkrt_error* thunkrt_stop_add_dependent(thunkrt_stop* stop, thunkrt_stop* dependent);
// Null unless the run has been stopped, or has failed.
thunkrt_error* thunkrt_stop_status(const thunkrt_stop* stop);
int32_t thunkrt_stop_has_ended(const thunkrt_stop* stop);
// The event of the run's end. It is null until the last of the run has been enqueued.
thunkrt_error* thunkrt_stop_end(const thunkrt_stop* stop, thunkrt_event** event);
void thunkrt_stop_free(thunkrt_stop* stop);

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
  // in docs/embedding.md, and thunkrt_executor_setting() lists them.
  const char* const* settings;
  size_t setting_count;
  // Where runs go unless they name another. A new one if null.
  thunkrt_stream* stream;
  // These two are kept, since new sizes are planned later.
  thunkrt_progress progress;
  void* progress_data;
  // Not 0: it has no arena, and each run brings one. Not for a program with sizes.
  int64_t arena_per_run;
  // For a program with collectives. All ranks create their executors at once, each on a thread of its own.
  thunkrt_communicator* communicator;
} thunkrt_executor_options;

// The name of a setting, or null past the last. `description` may be null. The strings are constants.
const char* thunkrt_executor_setting(size_t index, const char** description);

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
  // A new token, for a caller that follows each run by itself.
  thunkrt_stop* stop;
  // With `arena_per_run`: at least thunkrt_executor_arena_bytes(), aligned to 256 bytes, and this run's alone until it
  // has ended.
  thunkrt_binding arena;
} thunkrt_run_options;

// What an executor has done since it was made.
typedef struct thunkrt_counters {
  size_t struct_size;
  int64_t graph_launches;
  // Kernels, copies, fills and library calls that were enqueued by themselves.
  int64_t direct_commands;
  // Waits of the host for the device in mid-run.
  int64_t host_round_trips;
  int64_t recordings;
  // Runs whose sizes had to be planned.
  int64_t new_sizes;
} thunkrt_counters;

thunkrt_error* thunkrt_executor_create(const thunkrt_executable* executable, const thunkrt_executor_options* options,
                                       thunkrt_executor** executor);
// Starts a run on `stream`, or if that is null on the executor's, with one binding for each parameter that is not
// state, in order. A program that is fully recorded returns at once, unless the sizes are new and must be planned. The
// buffers must stay until the run has ended. Inputs may overlap one another, and nothing else may overlap.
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
thunkrt_error* thunkrt_executor_counters(const thunkrt_executor* executor, thunkrt_counters* counters);
// Whether a run with these sizes needs no planning.
thunkrt_error* thunkrt_executor_is_specialized_for(const thunkrt_executor* executor, const int64_t* sizes,
                                                   size_t size_count, int32_t* specialized);
// What a run binds: the program's parameters, without the state.
size_t thunkrt_executor_parameter_count(const thunkrt_executor* executor);
thunkrt_error* thunkrt_executor_parameter(const thunkrt_executor* executor, size_t index, thunkrt_port* port);
// These belong to the executor.
thunkrt_executable* thunkrt_executor_executable(thunkrt_executor* executor);
thunkrt_stream* thunkrt_executor_stream(thunkrt_executor* executor);
// Waits for its runs.
void thunkrt_executor_free(thunkrt_executor* executor);

// ---- Arguments: device memory for all that an executor binds, for callers whose data is on the host

typedef struct thunkrt_arguments thunkrt_arguments;

// Zeros, at the program's largest sizes, for runs on thunkrt_executor_stream(). Setting, getting and freeing wait for
// that stream.
thunkrt_error* thunkrt_arguments_allocate(thunkrt_executor* executor, thunkrt_arguments** arguments);
// Gives the buffers their shapes at these sizes. Each keeps its memory, unless it must grow: then it starts as zeros.
thunkrt_error* thunkrt_arguments_resize(thunkrt_arguments* arguments, const int64_t* sizes, size_t size_count);
// The array has a parameter's name, and exactly its type.
thunkrt_error* thunkrt_arguments_set(thunkrt_arguments* arguments, const thunkrt_array* array);
// Of an output with a length it copies only the rows that count, and `bytes` may be more than those.
thunkrt_error* thunkrt_arguments_get(const thunkrt_arguments* arguments, const char* name, void* data, int64_t bytes);
// For thunkrt_executor_run(): thunkrt_executor_parameter_count() of them, valid as long as the arguments.
const thunkrt_binding* thunkrt_arguments_bindings(const thunkrt_arguments* arguments);
void thunkrt_arguments_free(thunkrt_arguments* arguments);

// ---- Reports: check, explain and profile, as docs/debugging.md describes them
//
// What comes out of a report is valid as long as the report.

typedef struct thunkrt_report thunkrt_report;

typedef struct thunkrt_finding {
  size_t struct_size;
  // "writes_outside", "nan", ...
  const char* kind;
  // Where the thunk is, and the buffer's name. Each is "" if none is to blame.
  const char* thunk;
  const char* buffer;
  const char* message;
  // Of the loops round the thunk, outermost first.
  const int64_t* trips;
  size_t trip_count;
  // In row-major order, or null.
  const int64_t* element;
} thunkrt_finding;

typedef struct thunkrt_report_options {
  size_t struct_size;
  // One for each of the program's sizes, or none for the largest.
  const int64_t* sizes;
  size_t size_count;

  // For check and profile: a value for each input, in-out buffer and infeed. An infeed's is all of its arrays, along a
  // leading axis.
  const thunkrt_array* inputs;
  size_t input_count;
  // Either ends the whole call. 0 is never.
  double timeout_seconds;
  thunkrt_stop* stop;

  // For check. Not 0 also finds the first NaN and infinity:
  int32_t nan;
  // Not 0 skips the comparison of a GPU with the host device:
  int32_t no_host;
  // Null leaves the default, since 0 is a tolerance too.
  const double* rtol;
  const double* atol;
  // Called before a thunk runs by itself, and with null once none does. A kernel that strays far on the host device
  // crashes the process, and this says which it was. The finding is valid during the call.
  void (*on_suspect)(void* user_data, const thunkrt_finding* suspect);
  void* suspect_data;
} thunkrt_report_options;

typedef struct thunkrt_thunk_report {
  size_t struct_size;
  // "power.txtpb:14: thunks[1].body[0] (gemm)", its line in the tree, and how many thunks it is nested in.
  const char* where;
  const char* label;
  int64_t depth;
  // From explain: whether it is recorded, is a whole loop in one kernel, and may overlap another thunk.
  int32_t recorded;
  int32_t persistent;
  int32_t overlaps;
  // Its kernels, for thunkrt_report_launch().
  int32_t launch_count;
  int64_t unrolled_trips;
  // From profile: totals for one run. The time includes nested thunks.
  int64_t calls;
  int64_t trips;
  double seconds;
  double bytes;
  double flops;
} thunkrt_thunk_report;

typedef struct thunkrt_launch {
  size_t struct_size;
  const char* kernel;
  int64_t grid[3];
  int64_t block[3];
  int64_t cluster[3];
  int64_t shared_bytes;
  int64_t cooperative;
} thunkrt_launch;

// The executor must be idle. Check and profile refuse one with state, and run thunks several times on memory of their
// own. A mistake that check finds is a finding, not an error.
thunkrt_error* thunkrt_executor_check(thunkrt_executor* executor, const thunkrt_report_options* options,
                                      thunkrt_report** report);
thunkrt_error* thunkrt_executor_explain(thunkrt_executor* executor, const thunkrt_report_options* options,
                                        thunkrt_report** report);
thunkrt_error* thunkrt_executor_profile(thunkrt_executor* executor, const thunkrt_report_options* options,
                                        thunkrt_report** report);
// What one step of the HLO emitter makes of a module. The report has only its text.
thunkrt_error* thunkrt_hlo_dump(const char* step, const char* text, size_t size, const thunkrt_hlo_options* options,
                                thunkrt_report** report);

// What the command prints.
const char* thunkrt_report_text(const thunkrt_report* report);
// From explain, the dependency graph for Graphviz, and from profile, the trace for Perfetto. Otherwise "".
const char* thunkrt_report_dot(const thunkrt_report* report);
const char* thunkrt_report_trace(const thunkrt_report* report);
size_t thunkrt_report_finding_count(const thunkrt_report* report);
thunkrt_error* thunkrt_report_finding(const thunkrt_report* report, size_t index, thunkrt_finding* finding);
// From explain and profile: every thunk, parents first.
size_t thunkrt_report_thunk_count(const thunkrt_report* report);
thunkrt_error* thunkrt_report_thunk(const thunkrt_report* report, size_t index, thunkrt_thunk_report* thunk);
thunkrt_error* thunkrt_report_launch(const thunkrt_report* report, size_t thunk, size_t index, thunkrt_launch* launch);
void thunkrt_report_free(thunkrt_report* report);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif  // THUNKRT_API_C_THUNKRT_H_
