#include "diagnose/profile.h"

#include <algorithm>

#include "base/status.h"
#include "diagnose/outline.h"
#include "diagnose/probes_source.h"
#include "diagnose/stage_times.h"
#include "diagnose/text.h"
#include "diagnose/watchdog.h"

namespace thunkrt::diagnose {
namespace {

constexpr int64_t kMaxKeptReadings = 200'000;
// Readings in a row before the program, whose intervals are the cost of one.
constexpr int64_t kIdleReadings = 32;
// Long enough for the clocks of an idle GPU and CPU to rise.
constexpr double kWarmUpSeconds = 0.2;
constexpr size_t kMaxRuns = 1000;
// Ranks must all make as many.
constexpr size_t kRunsWithRanks = 10;

// Each reading of the clock has a mark: a thunk, and one of these points. Either the thunk's work is done, or it is a
// loop or branch that begins, starts one of its blocks, or ends.
enum Point : uint8_t { kDone, kEnter, kTrip, kLeave, kPoints };

// An entry of the log. Among the totals, `key` is a number of readings; among the kept readings, it is a mark.
struct Pair {
  uint64_t key = 0;
  uint64_t nanoseconds = 0;

  double seconds() const { return static_cast<double>(nanoseconds) * 1e-9; }
};

// The log of thunkrt_read_clock.
class Stopwatch {
 public:
  Stopwatch(Executor& executor, const Outline& outline)
      : executor_(executor), outline_(outline), marks_(std::ssize(outline.entries()) * kPoints + 1) {}

  // The program with readings between its thunks, each of which starts when the one before has ended.
  absl::StatusOr<std::unique_ptr<Variant>> Instrument() {
    words_.resize(1 + marks_ + kMaxKeptReadings);
    THUNKRT_ASSIGN_OR_RETURN(log_, executor_.stream().Allocate(std::ssize(words_) * sizeof(Pair)));
    THUNKRT_ASSIGN_OR_RETURN(kernel_, executor_.executable().device().Builtin(embedded::kProbes, "thunkrt_read_clock"));
    Block commands(kIdleReadings, Reading(marks_ - 1));
    AddReadings(executor_.commands(), commands);
    ExecutorOptions options = executor_.options();
    options.overlap = options.dependent_launch = false;
    return Variant::Create(executor_, std::move(commands), std::move(options));
  }

  absl::Status Reset() {
    std::fill_n(words_.begin(), 1 + marks_, Pair{});
    THUNKRT_RETURN_IF_ERROR(executor_.stream().Copy(words_.data(), log_.data(), (1 + marks_) * sizeof(Pair)));
    return executor_.stream().Wait();
  }

  absl::Status Fetch() {
    THUNKRT_RETURN_IF_ERROR(executor_.stream().Copy(log_.data(), words_.data(), log_.bytes()));
    return executor_.stream().Wait();
  }

  int64_t count() const { return static_cast<int64_t>(words_[0].nanoseconds); }
  const Pair& total(int32_t thunk, Point point) const { return words_[1 + thunk * kPoints + point]; }
  absl::Span<const Pair> kept() const { return absl::MakeSpan(words_).subspan(1 + marks_, count()); }

 private:
  Command Reading(int64_t mark) const {
    static const auto* const origin = new std::string("a reading of the clock");
    Command reading = MakeLaunch(kernel_, LaunchDimensions(),
                                 {BytesOf(log_.data()), BytesOf(mark), BytesOf(marks_), BytesOf(kMaxKeptReadings)},
                                 /*waits=*/false);
    reading.origin = origin;
    return reading;
  }

  void AddReadings(const Block& block, Block& out) const {
    for (const absl::Span<const Command> commands : SplitByThunk(block)) {
      const Command& first = commands[0];
      const int64_t mark = int64_t{outline_.IndexOf(first)} * kPoints;
      if (first.blocks.empty()) {
        out.insert(out.end(), commands.begin(), commands.end());
        out.push_back(Reading(mark + kDone));
        continue;
      }
      Command control{.action = first.action, .operands = first.operands, .origin = first.origin};
      for (const Block& inner : first.blocks) AddReadings(inner, control.blocks.emplace_back(1, Reading(mark + kTrip)));
      out.insert(out.end(), {Reading(mark + kEnter), std::move(control), Reading(mark + kLeave)});
    }
  }

  Executor& executor_;
  const Outline& outline_;
  const int64_t marks_;
  std::vector<Pair> words_;
  Memory log_;
  std::shared_ptr<const Kernel> kernel_;
};

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The median time of the runs after the first, which records.
absl::StatusOr<double> TimeRuns(const Executor& executor, absl::FunctionRef<absl::StatusOr<Watchdog::Result>()> run) {
  THUNKRT_RETURN_IF_ERROR(run().status());
  std::vector<double> times;
  double spent = 0;
  const bool has_ranks = executor.executable().program().has_collectives();
  while (has_ranks ? times.size() < kRunsWithRanks : spent < kWarmUpSeconds && times.size() < kMaxRuns) {
    THUNKRT_ASSIGN_OR_RETURN(const Watchdog::Result result, run());
    spent += times.emplace_back(result.seconds);
  }
  return Median(std::move(times));
}

double CostOfReading(const Stopwatch& stopwatch) {
  std::vector<double> intervals;
  for (const Pair& reading : stopwatch.kept().subspan(1, kIdleReadings - 1)) intervals.push_back(reading.seconds());
  return Median(std::move(intervals));
}

ProfileReport::Entry Total(const Stopwatch& stopwatch, const Outline& outline, int32_t index, double cost) {
  const Thunk& thunk = *outline.entries()[index].thunk;
  ProfileReport::Entry entry{.thunk = &thunk, .depth = outline.entries()[index].depth, .label = outline.Label(index)};
  for (const Point point : {kDone, kTrip, kLeave}) {
    const Pair& total = stopwatch.total(index, point);
    entry.seconds += std::max(0.0, total.seconds() - cost * static_cast<double>(total.key));
  }
  const auto executions = static_cast<int64_t>(stopwatch.total(index, kDone).key);
  entry.calls = executions + static_cast<int64_t>(stopwatch.total(index, kEnter).key);
  if (thunk.kind() == "for" || thunk.kind() == "while") entry.trips = stopwatch.total(index, kTrip).key;
  for (const Use& use : thunk.uses()) {
    entry.bytes += 1.0 * executions * use.operand.bytes * (use.operand.access == Access::kReadWrite ? 2 : 1);
  }
  entry.flops = thunk.flops() * executions;
  return entry;
}

void AddSlices(const Stopwatch& stopwatch, ProfileReport& report) {
  // The loops, branches and trips that have begun, as places in `slices`.
  std::vector<size_t> open;
  std::vector<ProfileReport::Slice>& slices = report.slices;
  double now = 0;
  const auto close = [&] {
    slices[open.back()].end = now;
    open.pop_back();
  };
  for (const Pair& reading : stopwatch.kept().subspan(kIdleReadings)) {
    const auto entry = static_cast<int32_t>(reading.key / kPoints);
    const auto point = static_cast<Point>(reading.key % kPoints);
    const double begin = now + std::min(reading.seconds(), report.seconds_per_reading);
    now += reading.seconds();
    std::optional<int64_t> trip;
    if (point == kTrip || point == kLeave) {
      trip = slices[open.back()].trip.value_or(-1) + 1;
      if (*trip > 0) close();
    }
    if (point == kDone) {
      slices.push_back({entry, std::nullopt, begin, now});
    } else if (point == kLeave) {
      close();
    } else if (point == kEnter || report.thunks[entry].trips) {
      open.push_back(slices.size());
      slices.push_back({entry, trip, now});
    }
  }
  while (!open.empty()) close();
  report.has_all_slices = stopwatch.count() <= kMaxKeptReadings;
}

absl::StatusOr<ProfileReport> Measure(Executor& executor, const NamedArrays& inputs, Watchdog* watchdog) {
  THUNKRT_ASSIGN_OR_RETURN(Repeater repeater, Repeater::Create(executor, inputs));
  ProfileReport report{.target = DescribeTarget(executor)};
  THUNKRT_ASSIGN_OR_RETURN(auto plain, Variant::Create(executor, executor.commands(), executor.options()));
  THUNKRT_ASSIGN_OR_RETURN(report.plain_seconds, TimeRuns(executor, [&] { return watchdog->Run(*plain, repeater); }));
  plain.reset();

  const Outline outline(executor.executable().program());
  Stopwatch stopwatch(executor, outline);
  THUNKRT_ASSIGN_OR_RETURN(const auto instrumented, stopwatch.Instrument());
  const auto measure = [&]() -> absl::StatusOr<Watchdog::Result> {
    THUNKRT_RETURN_IF_ERROR(stopwatch.Reset());
    return watchdog->Run(*instrumented, repeater);
  };
  THUNKRT_RETURN_IF_ERROR(TimeRuns(executor, measure).status());
  THUNKRT_ASSIGN_OR_RETURN(const Watchdog::Result measured, measure());
  report.measured_seconds = measured.seconds;
  THUNKRT_RETURN_IF_ERROR(stopwatch.Fetch());

  report.readings = stopwatch.count();
  report.seconds_per_reading = CostOfReading(stopwatch);
  const auto count = static_cast<int32_t>(outline.entries().size());
  for (int32_t i = 0; i < count; ++i) report.thunks.push_back(Total(stopwatch, outline, i, report.seconds_per_reading));
  for (int32_t i = count - 1; i >= 0; --i) {
    if (outline.entries()[i].parent < 0) continue;
    ProfileReport::Entry& parent = report.thunks[outline.entries()[i].parent];
    parent.seconds += report.thunks[i].seconds;
    if (parent.thunk->is_group()) parent.calls = std::max(parent.calls, report.thunks[i].calls);
  }
  AddSlices(stopwatch, report);
  THUNKRT_RETURN_IF_ERROR(AddStageTimes(
      executor, outline, [&](Variant& variant) { return watchdog->Run(variant, repeater).status(); }, report));
  return report;
}

}  // namespace

absl::StatusOr<ProfileReport> Profile(Executor& executor, const NamedArrays& inputs, const StopOptions& stop) {
  const ExpectedTurn expected(executor.communicator());
  THUNKRT_ASSIGN_OR_RETURN(const auto watchdog, Watchdog::Create(executor.executable().device(), stop));
  ProfileReport report;
  THUNKRT_RETURN_IF_ERROR(watchdog->WithRanks(executor, [&]() -> absl::StatusOr<bool> {
    THUNKRT_ASSIGN_OR_RETURN(report, Measure(executor, inputs, watchdog.get()));
    return true;
  }));
  return report;
}

}  // namespace thunkrt::diagnose
