// expected.npz and weights.safetensors come from `reference.py write`.

#include <cmath>
#include <set>

#include "base/file.h"
#include "examples/serving/server.h"
#include "format/npz.h"
#include "tests/support/harness.h"
#include "tests/support/heap_bytes.h"

namespace thunkrt::testing {
namespace {

using serving::kVocabulary;
using serving::Server;

constexpr char kWeights[] = "examples/serving/weights.safetensors";
constexpr double kTolerance = 1e-4;

#ifdef __SANITIZE_ADDRESS__
// The host device's products are many times slower there.
constexpr int64_t kHostRequests = 2 * serving::kMaxPrompt;
constexpr int64_t kHeapNoise = 32 << 10;
#else
constexpr int64_t kHostRequests = 1000;
// What threads keep of freed memory counts as in use.
constexpr int64_t kHeapNoise = 128 << 10;
#endif

struct Request {
  std::vector<int32_t> prompt, tokens;
  // For each token: its logit, and the log-sum-exp of all.
  std::vector<float> summaries;
};

std::vector<Request> ReadRequests() {
  const NpzFile file = Must(NpzFile::Open("examples/serving/expected.npz"));
  const auto sizes = Values<int32_t>(Must(file.Read("sizes")));
  const auto sequences = Values<int32_t>(Must(file.Read("sequences")));
  const auto summaries = Values<float>(Must(file.Read("summaries")));
  const auto take = [](auto*& next, int64_t count) {
    next += count;
    return std::vector(next - count, next);
  };
  const int32_t* token = sequences.data();
  const float* summary = summaries.data();
  std::vector<Request> requests;
  for (size_t i = 0; i < sizes.size(); i += 2) {
    requests.push_back({take(token, sizes[i]), take(token, sizes[i + 1]), take(summary, 2 * sizes[i + 1])});
  }
  return requests;
}

void ExpectAnswer(Server& server, const Request& request) {
  const serving::Answer answer = Must(server.Generate(request.prompt, std::ssize(request.tokens)));
  ASSERT_EQ(answer.tokens, request.tokens);
  for (size_t step = 0; step < answer.tokens.size(); ++step) {
    const auto logits = absl::MakeSpan(answer.logits).subspan(step * kVocabulary, kVocabulary);
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit);
    ASSERT_NEAR(logits[answer.tokens[step]], request.summaries[2 * step], kTolerance) << "step " << step;
    ASSERT_NEAR(std::log(sum), request.summaries[2 * step + 1], kTolerance) << "step " << step;
  }
}

int64_t FilesIn(const std::filesystem::path& folder) {
  return std::ranges::count_if(std::filesystem::recursive_directory_iterator(folder),
                               [](const auto& entry) { return entry.is_regular_file(); });
}

class ServingTest : public ProgramTest {
 protected:
  Allocator CountingAllocator() {
    return [this, stream = Must(device()->CreateStream())](int64_t bytes) {
      allocated_ += bytes;
      absl::StatusOr<Memory> memory = stream->Allocate(bytes);
      Must(stream->Wait());
      return memory;
    };
  }

  int64_t allocated_ = 0;
};
ON_EVERY_TARGET(ServingTest);

TEST_P(ServingTest, MatchesNumPyWithFlatMemoryAndNoKernelCompiledAfterLoading) {
  std::vector<Request> requests = ReadRequests();
  ASSERT_EQ(requests.size(), 1000);
  if (!on_gpu()) requests.resize(kHostRequests);
  // A device of its own has loaded no kernel yet, and whatever it compiles adds a file.
  const TemporaryDirectory cache = Must(TemporaryDirectory::Create());
  const auto fresh = Must(OpenDevice(GetParam().device, {.cache_directory = cache.path()}));
  const auto server = Must(Server::Load(fresh, kWeights, GetParam().mode, CountingAllocator()));
  const int64_t compiled = FilesIn(cache.path()), allocated = allocated_, loaded_heap = HeapBytes();
  ASSERT_GT(compiled, 0);

  int64_t planned_heap = 0, planned = 0;
  const auto new_sizes = [&] { return server->prefill().counters().new_sizes + server->decode().counters().new_sizes; };
  for (int64_t i = 0; i < std::ssize(requests); ++i) {
    ASSERT_NO_FATAL_FAILURE(ExpectAnswer(*server, requests[i])) << "request " << i;
    // By now every length has come once, and the executors keep a plan for each.
    if (i + 1 == serving::kMaxPrompt) std::tie(planned_heap, planned) = std::pair(HeapBytes(), new_sizes());
  }
  const int64_t growth = HeapBytes() - planned_heap;
  std::cout << "device memory: " << allocated << " bytes; heap: " << planned_heap - loaded_heap << " bytes for "
            << planned << " plans, then " << growth << " more\n";
  // The CUDA driver's own use of the heap is in this too.
  EXPECT_LT(growth, on_gpu() ? 1 << 20 : kHeapNoise);
  EXPECT_EQ(new_sizes(), planned);
  EXPECT_EQ(allocated_, allocated);
  EXPECT_EQ(FilesIn(cache.path()), compiled);
  if (!recorded()) return;
  EXPECT_EQ(server->prefill().counters().graph_launches, requests.size());
  EXPECT_EQ(server->decode().counters().graph_launches, requests.size());
  EXPECT_EQ(server->decode().counters().host_round_trips, 0);
}

TEST_P(ServingTest, HoldsOneCopyOfTheWeightsTheStateAndTheArena) {
  const auto server = Must(Server::Load(device(), kWeights, GetParam().mode, CountingAllocator()));
  std::map<std::string, int64_t> weights, parameters;
  std::set<void*> addresses;
  for (const Executor* executor : {&server->prefill(), &server->decode()}) {
    for (const auto& [slot, address] : executor->executable().constants()) addresses.insert(address);
    for (const Buffer& buffer : executor->executable().program().scope().buffers()) {
      if (buffer.is_parameter()) parameters[buffer.name] = buffer.shape.bytes();
      if (buffer.role == Role::kConstant && !buffer.is_view) weights[buffer.name] = buffer.shape.bytes();
    }
  }
  const auto total = [](const auto& sizes) {
    int64_t sum = 0;
    for (const auto& [name, bytes] : sizes) sum += bytes;
    return sum;
  };
  EXPECT_EQ(addresses.size(), weights.size());
  EXPECT_EQ(server->weight_bytes(), total(weights));
  EXPECT_EQ(allocated_, total(weights) + total(parameters) + server->arena_bytes());
}

TEST_P(ServingTest, RefusesWhatIsOutOfBoundsAndGoesOn) {
  const auto server = Must(Server::Load(device(), kWeights, GetParam().mode));
  EXPECT_TRUE(Fails(server->Generate(std::vector<int32_t>(65), 1), {"\"n\"", "65", "64"}));
  EXPECT_TRUE(Fails(server->Generate({}, 1), {"\"n\""}));
  EXPECT_TRUE(Fails(server->Generate({1}, -1), {"\"steps\""}));
  EXPECT_TRUE(Fails(server->Generate({1, 64}, 1), {"token 64"}));
  ExpectAnswer(*server, ReadRequests()[0]);
}

}  // namespace
}  // namespace thunkrt::testing
