// PJRT's events, and the thread that calls their callbacks: the arrays library has none.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "arrays/client.h"

namespace thunkrt::pjrt {

// The end of a run, and of what follows it on the host. Usable from any thread.
class Completion {
 public:
  explicit Completion(absl::Status status) : status_(std::move(status)) {}
  // `run` may be null. `then` is called once, if the run went well.
  Completion(arrays::Client& client, std::shared_ptr<arrays::Execution> run,
             absl::AnyInvocable<absl::Status()> then = nullptr)
      : client_(&client), run_(std::move(run)), then_(std::move(then)) {}

  // Empty while the run goes on.
  std::optional<absl::Status> Poll();

 private:
  std::mutex mutex_;
  arrays::Client* client_ = nullptr;
  std::shared_ptr<arrays::Execution> run_;
  absl::AnyInvocable<absl::Status()> then_;
  std::optional<absl::Status> status_;
};

class Notifier {
 public:
  struct Request {
    std::shared_ptr<Completion> completion;
    // Someone is waiting. A front end asks to hear of every run's end, and for that a millisecond later is soon enough.
    bool is_urgent = false;
    std::function<void(const absl::Status&)> callback;
  };

  // Without `spin` the thread leaves its core to the host device.
  explicit Notifier(bool spin) : spin_(spin), thread_([this] { Serve(); }) {}
  // The requests that remain are cancelled.
  ~Notifier();

  void Add(Request request);

 private:
  using Clock = std::chrono::steady_clock;

  void Serve();

  const bool spin_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Request> added_;
  bool is_asleep_ = false;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace thunkrt::pjrt

struct PJRT_Event {
  thunkrt::pjrt::Notifier& notifier;
  std::shared_ptr<thunkrt::pjrt::Completion> completion;
  bool is_urgent = true;
};
