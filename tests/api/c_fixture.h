// What the tests of the C interface share.
#pragma once

#include "api/c/thunkrt.h"
#include "base/file.h"
#include "tests/support/harness.h"

namespace thunkrt::testing {

inline void Ok(thunkrt_error* error) {
  const std::unique_ptr<thunkrt_error, void (*)(thunkrt_error*)> owned(error, thunkrt_error_free);
  if (error) throw std::runtime_error(thunkrt_error_message(error));
}

inline void ExpectError(thunkrt_error* error, thunkrt_code code, const std::string& part) {
  EXPECT_EQ(thunkrt_error_code(error), code) << part;
  EXPECT_THAT(thunkrt_error_message(error), ::testing::HasSubstr(part));
  thunkrt_error_free(error);
}

// A handle that the call fills in, and that the scope frees.
template <typename T, void (*kFree)(T*)>
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  ~Handle() { kFree(it); }
  void Free() { kFree(std::exchange(it, nullptr)); }
  T* it = nullptr;
};
#define HANDLE(kind) Handle<thunkrt_##kind, thunkrt_##kind##_free>

// The communicators of two ranks on one device, which the scope frees.
struct RankPair {
  RankPair(thunkrt_device* device, double timeout_seconds) {
    thunkrt_device* const devices[] = {device, device};
    Ok(thunkrt_communicator_create_all(devices, 2, timeout_seconds, ranks));
  }
  RankPair(const RankPair&) = delete;
  ~RankPair() { std::ranges::for_each(ranks, thunkrt_communicator_free); }
  thunkrt_communicator* ranks[2] = {};
};

inline std::string SavedText(const thunkrt_program* program) {
  const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  const std::string path = folder.path() / "saved.txtpb";
  Ok(thunkrt_program_save(program, path.c_str()));
  return Must(ReadFile(path));
}

class CTest : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    if (IsSkipped()) return;
    auto options = THUNKRT_STRUCT(thunkrt_device_options);
    const std::string cache = CacheDirectory();
    options.cache_directory = cache.c_str();
    Ok(thunkrt_device_open(GetParam().device.c_str(), &options, &device_.it));
    Ok(thunkrt_stream_create(device_.it, &stream_.it));
    Ok(thunkrt_memory_allocate(stream_.it, 4, &x_.it));
    binding_ = {thunkrt_memory_data(x_.it), 4};
    options_.stream_mode = !recorded();
  }

  void Parse(const std::string& text) { Ok(thunkrt_program_from_text(text.data(), text.size(), &program_.it)); }

  void LoadProgram() {
    auto options = THUNKRT_STRUCT(thunkrt_executable_options);
    options.allocator = options_.allocator;
    Ok(thunkrt_executable_load(program_.it, device_.it, &options, &executable_.it));
    Ok(thunkrt_executor_create(executable_.it, &options_, &executor_.it));
  }

  template <typename T>
  void Start(T x, const thunkrt_run_options* options = nullptr) {
    Ok(thunkrt_stream_copy(stream_.it, binding_.data, &x, 4));
    Ok(thunkrt_stream_wait(stream_.it));
    Ok(thunkrt_executor_run(executor_.it, stream_.it, &binding_, 1, options));
  }

  int Result() {
    int x = 0;
    Ok(thunkrt_stream_copy(stream_.it, &x, binding_.data, 4));
    Ok(thunkrt_stream_wait(stream_.it));
    return x;
  }

  thunkrt_executor_options options_ = THUNKRT_STRUCT(thunkrt_executor_options);
  HANDLE(device) device_;
  HANDLE(stream) stream_;
  HANDLE(memory) x_;
  HANDLE(program) program_;
  HANDLE(executable) executable_;
  HANDLE(executor) executor_;
  thunkrt_binding binding_{};
};

}  // namespace thunkrt::testing
