#include "diagnose/sandbox.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/math.h"
#include "base/status.h"
#include "format/packing.h"

namespace thunkrt::diagnose {
namespace {

// A band is as long as its operand, within these bounds.
constexpr int64_t kMinBand = 4 << 10;
constexpr int64_t kMaxBand = 1 << 20;
// A write further than this from a read-only operand was more likely meant for a writable one.
constexpr int64_t kNearReadOnly = 64;
// The first is a small number in every float type, which arithmetic changes; the second is a NaN. The next two, huge
// and zero, are for a maximum or minimum, which can drop both of those.
constexpr char kFillerBytes[Fillers::kIntegerLevels] = {'\x3C', '\xFF', '\x7B', '\0', '\x3C', '\x3C'};

// The filler of an element that is read though nothing wrote it. An integer may be used as an index, and a GPU is of no
// use after a fault, so the integers are small enough to stay within the margins of GuardedMemory.
HostArray FillerElement(ElementType type, int level) {
  constexpr double kFloats[Fillers::kIntegerLevels] = {0, NAN, 1e4, -1e4, 0, 0};
  constexpr double kSigned[Fillers::kIntegerLevels] = {0, 1, 127, 2, -1, 32767};
  constexpr double kUnsigned[Fillers::kIntegerLevels] = {0, 1, 127, 2, 255, 65535};
  double value = (IsFloat(type) || IsComplex(type) ? kFloats : IsSigned(type) ? kSigned : kUnsigned)[level];
  if (IsFloat(type)) {
    if (std::abs(value) > MaxFinite(type)) value = std::copysign(MaxFinite(type), value);
  } else if (ByteSize(type) == 1 && value > 255) {
    value = IsSigned(type) ? -128 : 128;
  }
  HostArray element(Shape{type});
  element.Set(0, value);
  if (IsPacked(type)) element.as<uint8_t>()[0] = RepeatInByte(type, element.as<uint8_t>()[0]);
  return element;
}

}  // namespace

// Where the operands lie in the sandbox's memory. Those that overlap in the program share one piece, so that they
// overlap here too.
class Sandbox::Layout {
 public:
  struct Piece {
    Operand range;
    int64_t start = 0;
    bool is_scratch = false;

    int64_t end() const { return start + range.bytes; }
  };

  Layout(const Thunk& thunk, absl::Span<const Command> commands) {
    std::vector<Piece> parts;
    for (const Use& use : thunk.uses()) parts.push_back({use.operand});
    for (const Command& command : commands) {
      for (const Operand& operand : command.operands) {
        if (operand.slot != kStopSlot) parts.push_back({.range = operand, .is_scratch = true});
      }
    }
    std::ranges::stable_sort(parts, {}, [](const Piece& part) { return Key(part.range); });
    for (const Piece& part : parts) Add(part);
    for (Piece& piece : pieces_) {
      const int64_t band = std::clamp(piece.range.bytes, kMinBand, kMaxBand);
      piece.start = RoundUp(bytes_ + band, kMaxAlignment) + piece.range.offset % kMaxAlignment;
      bytes_ = piece.end() + band;
    }
  }

  const std::vector<Piece>& pieces() const { return pieces_; }
  int64_t bytes() const { return bytes_; }

  int64_t StartOf(const Operand& operand) const {
    const Piece& piece =
        *std::prev(std::ranges::upper_bound(pieces_, Key(operand), {}, [](const Piece& p) { return Key(p.range); }));
    return piece.start + operand.offset - piece.range.offset;
  }

  // Attributes a stray write at that offset to the operand that it was most likely meant for.
  SandboxRun::StrayWrite Attribute(const Thunk& thunk, int64_t at) const {
    SandboxRun::StrayWrite stray;
    std::pair best(true, std::numeric_limits<int64_t>::max());
    const auto consider = [&](const Use* use, int64_t start, int64_t bytes) {
      const int64_t distance = std::max(start - at, at - start - bytes);
      const std::pair rank(use && !use->operand.writes() && distance > kNearReadOnly, distance);
      if (rank >= best) return;
      best = rank;
      stray = {use, at - start};
    };
    for (const Use& use : thunk.uses()) consider(&use, StartOf(use.operand), use.operand.bytes);
    for (const Piece& piece : pieces_) {
      if (piece.is_scratch && piece.range.slot >= kFirstBufferSlot) consider(nullptr, piece.start, piece.range.bytes);
    }
    return stray;
  }

 private:
  static std::pair<int32_t, int64_t> Key(const Operand& range) { return {range.slot, range.offset}; }

  void Add(const Piece& part) {
    Operand* last = pieces_.empty() || pieces_.back().range.slot != part.range.slot ? nullptr : &pieces_.back().range;
    if (last && (part.range.offset == last->offset || part.range.offset < last->offset + last->bytes)) {
      last->bytes = std::max(last->bytes, part.range.offset + part.range.bytes - last->offset);
    } else {
      pieces_.push_back(part);
    }
  }

  std::vector<Piece> pieces_;
  int64_t bytes_ = 0;
};

void Sandbox::Fill(const Thunk& thunk, const Layout& layout, const Fillers& fillers) {
  before_.assign(layout.bytes(), kFillerBytes[fillers.bands]);
  for (const Layout::Piece& piece : layout.pieces()) {
    const bool is_reserved = piece.range.slot < kFirstBufferSlot;
    if (piece.is_scratch)
      std::fill_n(&before_[piece.start], piece.range.bytes, is_reserved ? '\0' : kFillerBytes[fillers.scratch]);
  }
  const std::vector<Use>& uses = thunk.uses();
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].operand.access != Access::kWrite) continue;
    // At level 0 it differs from the filler of bands and scratch, so that an element copied from there counts as
    // written.
    const char filler = fillers.uses[i] == 0 ? '\x3D' : kFillerBytes[fillers.uses[i]];
    std::fill_n(&before_[layout.StartOf(uses[i].operand)], uses[i].operand.bytes, filler);
  }
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].operand.access == Access::kWrite) continue;
    char* const to = &before_[layout.StartOf(uses[i].operand)];
    std::ranges::copy(memory_.Bytes(*uses[i].buffer), to);
    const std::string_view unwritten = memory_.Unwritten(*uses[i].buffer);
    const HostArray filler = FillerElement(uses[i].shape().type, fillers.uses[i]);
    for (size_t at = unwritten.find('\1'); at < unwritten.size(); ++at) {
      if (unwritten[at]) to[at] = filler.bytes()[at & (filler.bytes().size() - 1)];
    }
  }
}

absl::Status Sandbox::Execute(absl::Span<const Command> commands, const Layout& layout) {
  THUNKRT_ASSIGN_OR_RETURN(void* const base, device_memory_.Use(layout.bytes()));
  void* const slots[] = {watchdog_.flag(), base};
  static_assert(kStopSlot == 0);
  THUNKRT_RETURN_IF_ERROR(stream_.Copy(before_.data(), base, layout.bytes()));
  for (Command command : commands) {
    // An error becomes a finding, which already names the thunk.
    command.origin = nullptr;
    for (Operand& operand : command.operands) {
      if (operand.slot != kStopSlot)
        operand = {1, layout.StartOf(operand), operand.bytes, operand.access, operand.alignment};
    }
    const auto* step = command.get<Command::HostStep>();
    THUNKRT_RETURN_IF_ERROR(step ? step->run(*this, command.Resolve(slots)) : stream_.Enqueue(command, slots));
  }
  after_.resize(before_.size());
  return stream_.Copy(base, after_.data(), layout.bytes());
}

absl::StatusOr<std::optional<SandboxRun::StrayWrite>> Sandbox::FindStray(const Thunk& thunk, const Layout& layout) {
  std::vector<std::pair<int64_t, int64_t>> writable = {{layout.bytes(), 0}};
  for (const Use& use : thunk.uses()) {
    if (use.operand.writes()) writable.emplace_back(layout.StartOf(use.operand), use.operand.bytes);
  }
  for (const Layout::Piece& piece : layout.pieces()) {
    if (piece.is_scratch) writable.emplace_back(piece.start, piece.range.bytes);
  }
  std::ranges::sort(writable);
  int64_t at = 0;
  for (const auto& [start, bytes] : writable) {
    if (at < start && before_.compare(at, start - at, after_, at, start - at) != 0) {
      while (before_[at] == after_[at]) ++at;
      return layout.Attribute(thunk, at);
    }
    at = std::max(at, start + bytes);
  }
  if (!watched_) return std::nullopt;
  THUNKRT_ASSIGN_OR_RETURN(const bool marked, device_memory_.WasWritten(*watched_));
  return marked ? std::optional(layout.Attribute(thunk, *watched_)) : std::nullopt;
}

absl::StatusOr<SandboxRun> Sandbox::Run(const Thunk& thunk, absl::Span<const Command> commands,
                                        const Fillers& fillers) {
  const Layout layout(thunk, commands);
  Fill(thunk, layout, fillers);
  absl::Status status = Execute(commands, layout);
  status.Update(stream_.Wait());
  // A kernel that saw the flag has left no result.
  THUNKRT_RETURN_IF_ERROR(watchdog_.Check());
  THUNKRT_RETURN_IF_ERROR(status);
  SandboxRun run;
  THUNKRT_ASSIGN_OR_RETURN(run.stray, FindStray(thunk, layout));
  for (const Use& use : thunk.uses()) {
    if (!use.operand.writes()) continue;
    SandboxRun::Change& change =
        run.changes.emplace_back(SandboxRun::Change{&use, HostArray(use.shape()), HostArray(use.shape())});
    std::copy_n(&before_[layout.StartOf(use.operand)], use.operand.bytes, change.before.as<char>().begin());
    std::copy_n(&after_[layout.StartOf(use.operand)], use.operand.bytes, change.after.as<char>().begin());
  }
  return run;
}

}  // namespace thunkrt::diagnose
