// Turns a kernel into what the host device calls. It follows the prelude.

namespace thunkrt::detail {

template <typename T>
T Read(const void* bytes) {
  T value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

template <auto kKernel, typename... Parameters>
void RunThreads(host_abi::Block* running, const void* const* arguments) {
  block = running;
  gridDim = {running->grid[0], running->grid[1], running->grid[2]};
  blockDim = {running->size[0], running->size[1], running->size[2]};
  blockIdx = {running->index[0], running->index[1], running->index[2]};
  struct Threads {
    Threads(host_abi::Block* running, Parameters... values) {
      const bool flat = running->threads == blockDim.x;
      while (running->next < running->threads) {
        const unsigned thread = running->next++;
        threadIdx =
            flat ? uint3{thread, 0, 0}
                 : uint3{thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
        kKernel(values...);
        if (running->waited) running->ended(running, thread);
      }
    }
  };
  // Braces, because they evaluate from left to right.
  Threads{running, Read<Parameters>(*arguments++)...};
}

template <typename... Parameters>
constexpr unsigned long kSizes[] = {sizeof(Parameters)..., 0};

template <auto kKernel, typename... Parameters>
constexpr host_abi::Kernel Export(void (*)(Parameters...)) {
  return {RunThreads<kKernel, Parameters...>, Signature<void (*)(Parameters...)>::type::text, kSizes<Parameters...>};
}

}  // namespace thunkrt::detail

#define THUNKRT_EXPORT(symbol, ...)                                                          \
  extern "C" __attribute__((visibility("default"))) const thunkrt::host_abi::Kernel symbol = \
      thunkrt::detail::Export<&__VA_ARGS__>(&__VA_ARGS__);
