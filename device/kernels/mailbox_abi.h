// How a kernel and the host talk through a mailbox in pinned memory. Both include this file, and compiled kernels
// depend on it, so nothing here may change.
//
// They take turns. The kernel locks the mailbox, writes the head of its call, and sends the operands through the
// window, a windowful at a time. The host answers each, and its answer to the last brings the first of the results.
// Only the host ends the kernel's wait, so the two never touch the window together.
#ifndef THUNKRT_DEVICE_KERNELS_MAILBOX_ABI_H_
#define THUNKRT_DEVICE_KERNELS_MAILBOX_ABI_H_

namespace thunkrt::mailbox_abi {

constexpr long long kWindowBytes = 64 << 10;

// The room that an array, or a part of one, takes in the window.
constexpr long long Padded(long long bytes) { return (bytes + 15) / 16 * 16; }

// Folds the size of the next array into a hash, by which the host knows that a kernel sends what it has declared.
constexpr unsigned long long HashSize(unsigned long long hash, long long bytes) {
  return bytes == 0 ? hash : (hash + bytes) * 0x9e3779b97f4a7c15ull;
}

enum Message : unsigned {
  // From the host.
  kDone,
  kFailed,
  // From the kernel: the start of a call, and the wish to go on with it.
  kCall,
  kMore,
};

struct Mailbox;

// A kernel's argument. The last two mean something only to the host.
struct Function {
  Mailbox* mailbox;
  // It also tells the host which run is calling.
  const volatile unsigned* stop_flag;
  const void* site;
  const void* origin;
};

struct Mailbox {
  // Only kernels touch it.
  alignas(128) unsigned lock;
  // The last Message.
  alignas(128) unsigned message;
  Function function;
  unsigned long long operands_hash;
  unsigned long long results_hash;
  alignas(128) char window[kWindowBytes];
};

}  // namespace thunkrt::mailbox_abi

#endif  // THUNKRT_DEVICE_KERNELS_MAILBOX_ABI_H_
