// Null pointers, structs and tensor maps as a kernel's arguments.
#include <numeric>

#include "device/packed_arguments.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

constexpr std::string_view kTakesStructs = R"(
    struct Job { short step; const int* from; const int* unless; char pad[12]; int count; int* to; bool add; };
    __global__ void work(Job job, const float* none) {
      for (int i = 0; i < job.count && !job.unless && !none; ++i) job.to[i] = job.from[i] * job.step + job.add;
    })";

// Copies the 4 by 8 tile at (row, 4) to `out`, with the map by itself or in a struct.
constexpr std::string_view kTakesMaps = R"(
    struct alignas(128) Map { char bytes[128]; };
    struct Tile { int row; Map map; float* out; };
    __device__ void Load(const Map* map, int row, float* out) {
      __shared__ __align__(128) float tile[32];
      __shared__ __align__(8) unsigned long long arrival;
      const unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrival);
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;"
                   "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 128;"
                   "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2, {%3, %4}], [%0];"
                   :: "r"(barrier), "r"(to), "l"(map), "r"(4), "r"(row) : "memory");
      for (unsigned done = 0; !done;) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier) : "memory");
      }
      for (int i = 0; i < 32; ++i) out[i] = tile[i];
    }
    __global__ void alone(const __grid_constant__ Map map, int row, float* out) { Load(&map, row, out); }
    __global__ void inside(const __grid_constant__ Tile tile) { Load(&tile.map, tile.row, tile.out); })";

std::string Job(std::string_view from, std::string_view to, std::string_view last = "{null: true}") {
  return Launch("work", absl::StrCat("{struct {fields: [{scalar {type: 's16' value: '3'}}, {read: '", from,
                                     "'}, {null: true}, {s32: 2 offset: 36}, {write: '", to,
                                     "'}, {scalar {type: 'pred' value: 'true'}}]}}, ", last));
}

class ArgumentTest : public ProgramTest {
 protected:
  const std::string head_ = Source(kTakesStructs) + Declare("x", "s32[2]", "INPUT") + Declare("y", "s32[2]", "OUTPUT") +
                            Declare("t", "s32[2]");
};
ON_EVERY_TARGET(ArgumentTest);

TEST_P(ArgumentTest, AStructHoldsAddressesThatAreOrderedAndRebound) {
  const auto executor = Must(Load(head_ + Thunks({Job("x", "t"), For(20, "", {Job("t", "y")})})));
  EXPECT_EQ(Must(RunOnce(*executor, {{"x", Literal("s32[2]", "[1,2]")}})).at("y"), Literal("s32[2]", "[13,22]"));
  const Arguments to_move_the_addresses = Must(Arguments::Allocate(*executor));
  EXPECT_EQ(Must(RunOnce(*executor, {{"x", Literal("s32[2]", "[0,-1]")}})).at("y"), Literal("s32[2]", "[4,-5]"));
  EXPECT_EQ(executor->counters().recordings, recorded() ? 1 : 0);
}

TEST_P(ArgumentTest, TheyAreCheckedAgainstTheSignature) {
  const auto load = [&](const std::string& thunk) { return Load(head_ + Thunks({Fill("y", "0"), thunk})); };
  EXPECT_TRUE(Fails(load(Launch("work", "{struct {fields {read: 'x'}}}, {null: true}")),
                    {"args[0] is a struct or tensor map of 8 bytes but work takes a value of 56 bytes"}));
  EXPECT_TRUE(Fails(load(Launch("work", "{null: true}, {null: true}")), {"args[0] is a null pointer"}));
  EXPECT_TRUE(Fails(load(Job("x", "y", "{struct {fields {read: 'x'}}}")), {"args[1]", "takes a const pointer"}));
}

TEST_P(ArgumentTest, ATensorMapFollowsItsBufferAndItsSizes) {
  const std::string map = "{read: 'x' tensor_map { box: [4, 8] }}";
  if (!on_gpu()) {
    EXPECT_TRUE(Fails(Load(Source("struct Map { char bytes[128]; }; __global__ void alone(Map) {}") +
                           Declare("x", "f32[4,12]", "INPUT") + Thunks({Launch("alone", map)})),
                      {"args[0]: a tensor map needs sm_90 or later, but the device is host"}));
    return;
  }
  if (device()->description().limits.max_blocks_per_cluster == 1) GTEST_SKIP() << "the GPU has no tensor maps";
  EXPECT_TRUE(
      Fails(Load(Source(kTakesMaps) + Declare("x", "f32[256,256]", "IN_OUT") +
                 Thunks({Launch("alone", "{read: 'x' tensor_map { box: [256, 256] }}, {s32: 0}, {null: true}")})),
            {"box is 262144 bytes"}));
  const auto executor =
      Must(Load("sizes { name: 'n' min: 1 max: 9 }" + Source(kTakesMaps) + Declare("x", "f32[n,12]", "INPUT") +
                Declare("y", "f32[4,8]", "OUTPUT") + Declare("z", "f32[4,8]", "OUTPUT") +
                Thunks({For(20, "", {Launch("alone", map + ", {s32: 2}, {write: 'y'}")}),
                        Launch("inside", "{struct {fields: [{s32: 2}, " + map + ", {write: 'z'}]}}")})));
  std::vector<Arguments> to_move_the_addresses;
  for (const int n : {9, 4, 9, 4}) {
    std::vector<float> x(n * 12UL), expected(32);
    std::iota(x.begin(), x.end(), static_cast<float>(to_move_the_addresses.size()));
    for (int i = 0; i < 32 && 2 + i / 8 < n; ++i) expected[i] = x[(2 + i / 8) * 12 + 4 + i % 8];
    const Arrays got =
        Must(RunOnce(*executor, {{"x", Array(absl::StrCat("f32[", n, ",12]"), x)}}, {.sizes = {{"n", n}}}));
    EXPECT_EQ(Values<float>(got.at("y")), expected);
    EXPECT_EQ(Values<float>(got.at("z")), expected);
    to_move_the_addresses.push_back(Must(Arguments::Allocate(*executor)));
  }
}

TEST(PackedArgumentsTest, EncodesEachMapForTheAddressAtHand) {
  const auto map = std::make_shared<const TensorMap>(TensorMap{.swizzle_bytes = 64});
  const Command command =
      MakeLaunch(nullptr, {}, {Operand{}, StructArgument{std::string(192, 'x'), {{8, {}}, {64, {}, map}}}}, false);
  const auto encode = [](const TensorMap& given, void* address, void* to) {
    std::memset(to, *static_cast<char*>(address) + static_cast<int>(given.swizzle_bytes), TensorMap::kBytes);
    return absl::OkStatus();
  };
  for (char value : {'\1', '\2'}) {
    void* const operands[] = {nullptr, &value + 1, &value};
    PackedArguments packed;
    Must(packed.Pack(*command.get<Command::Launch>(), operands, encode));
    EXPECT_EQ(std::string_view(static_cast<char*>(packed.data()[1]), 192),
              std::string(8, 'x') + BytesOf(&value + 1) + std::string(48, 'x') + std::string(128, value + 64));
  }
}

TEST(ArgumentVerifierTest, RefusesBadStructsAndMaps) {
  const std::string head = Source() + Declare("x", "f16[16,64]", "INPUT") + Declare("odd", "f16[16,9]", "INPUT") +
                           Declare("z", "c64[4]", "INPUT") + Declare("i", "s8[64]", "INPUT") +
                           View("off", "f16[64]", "x", 8);
  const auto verify = [&](std::string_view argument) {
    return Program::FromText(head + Thunks({Launch("k", absl::StrCat("{", argument, "}"))}) + "version: 1");
  };
  Must(verify("read: 'x' tensor_map { dims: [2,8,32] strides: [512,64,1] box: [1,8,32] swizzle_bytes: 64 }"));
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"struct { fields { struct {} } }", "args[0].fields[0] is a struct in a struct"},
      {"struct { fields { write: 'x' } }", "args[0].fields[0] \"x\" is written but is a read-only"},
      {"struct { fields {} }", "args[0].fields[0]: it is empty"},
      {"struct { fields: [{s64: 1}, {s32: 1 offset: 4}] }", "the fields before it end at 8"},
      {"struct { fields { read: 'x' offset: 4 } }", "must be aligned to 8"},
      {"struct { fields { s32: 1 offset: 9223372036854775804 } }", "over the limit"},
      {"struct { fields: [{s32: 1}, {read: 'i' tensor_map { box: 16 }}] bytes: 192 }", "its fields end at 256"},
      {"struct { fields: [{s32: 1}, {read: 'i' tensor_map { box: 16 } offset: 64}] bytes: 191 }", "end at 192"},
      {"struct { bytes: 40000 }", "over the limit of 32764"},
      {"struct { fields { s64: 1 } bytes: 4 }", "its fields end at 8"},
      {"read: 'x' offset: 8", "takes no offset"},
      {"s32: 1 tensor_map {}", "no buffer"},
      {"read: 'x' tensor_map { box: 8 }", "the tensor map of args[0] \"x\": box has 1 sizes but there are 2"},
      {"read: 'x' tensor_map { box: [257,8] }", "from 1 to 256"},
      {"read: 'x' tensor_map { box: [8,4] }", "8 bytes, which is no multiple of 16"},
      {"read: 'x' tensor_map { box: [8,64] swizzle_bytes: 64 }", "more than the swizzle"},
      {"read: 'x' tensor_map { box: [8,8] swizzle_bytes: 16 }", "0, 32, 64 or 128"},
      {"read: 'x' tensor_map { box: [8,8] l2_promotion_bytes: 32 }", "0, 64, 128 or 256"},
      {"read: 'x' tensor_map { box: [8,8] dims: [17,64] }", "reaches over 1088 elements"},
      {"read: 'x' tensor_map { box: [8,8] dims: [-1,64] }", "dimension 0 is -1"},
      {"read: 'x' tensor_map { box: [8,8] strides: [1,16] }", "the last of them 1"},
      {"read: 'x' tensor_map { box: 8 dims: [1,1,1,1,1,8] }", "1 to 5"},
      {"read: 'odd' tensor_map { box: [8,8] }", "the stride of dimension 0 is 18 bytes"},
      {"read: 'off' tensor_map { box: 8 }", "aligned to 16"},
      {"read: 'z' tensor_map { box: 2 }", "c64"},
      {"read: 'i' tensor_map { box: 16 fill_nan: true }", "has no NaN"}};
  for (const auto& [argument, cause] : cases) EXPECT_TRUE(Fails(verify(argument), {cause})) << argument;
}

}  // namespace
}  // namespace thunkrt::testing
