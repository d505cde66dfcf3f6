#include "format/safetensors.h"

#include <utf8_validity.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/file.h"
#include "base/math.h"
#include "base/status.h"

namespace thunkrt {
namespace {

using nlohmann::json;

// Parsed, a header takes up to 40 times its bytes. This one is enough for 100,000 tensors.
constexpr uint64_t kMaxHeaderBytes = 16 << 20;
constexpr size_t kLengthBytes = sizeof(uint64_t);
// Where the data that we write starts: as aligned as any kernel may ask.
constexpr int64_t kDataAlignment = 256;

// How a file holds an array of `shape`.
Shape StoredShape(Shape shape) {
  const int bits = BitWidth(shape.type);
  if (bits > 8 || (!InfoOf(shape.type).safetensors.empty() && shape.elements() * bits % 8 == 0)) return shape;
  if (IsPacked(shape.type) && (shape.rank() == 0 || shape.dims.back() * bits % 8 != 0))
    return {ElementType::kU8, {shape.bytes()}};
  if (IsPacked(shape.type)) shape.dims.back() /= 8 / bits;
  return {ElementType::kU8, shape.dims};
}

absl::StatusOr<std::string_view> DtypeOf(ElementType type) {
  if (InfoOf(type).safetensors.empty()) return Invalid("a safetensors file cannot hold ", type);
  return InfoOf(type).safetensors;
}

std::optional<std::vector<int64_t>> ReadCounts(const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<int64_t> counts;
  for (const json& count : *list) {
    if (!count.is_number_unsigned() || count.get<uint64_t>() > INT64_MAX) return std::nullopt;
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

// `start` is the first bytes of a file of `size`.
absl::StatusOr<uint64_t> HeaderLength(std::string_view start, uint64_t size) {
  if (size <= kLengthBytes) return Invalid("it is cut off after ", size, " bytes");
  if (start[kLengthBytes] != '{') {
    return Invalid(start.starts_with("version ") ? "it is a Git LFS pointer, not the weights; run git lfs pull"
                                                 : "it is not a safetensors file");
  }
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > size - kLengthBytes) return Invalid("it is cut off inside its header of ", length, " bytes");
  if (length > kMaxHeaderBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("its header is over the limit of ", kMaxHeaderBytes, " bytes"));
  }
  return length;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SafetensorsFile>> SafetensorsFile::Open(const std::filesystem::path& path) {
  THUNKRT_ASSIGN_OR_RETURN(InputFile input, InputFile::Open(path));
  std::string text(std::min<int64_t>(input.size(), kLengthBytes + 1), '\0');
  THUNKRT_RETURN_IF_ERROR(input.Read(0, absl::MakeSpan(text)));
  THUNKRT_ASSIGN_OR_RETURN(const uint64_t length, At(path.native(), HeaderLength(text, input.size())));
  text.resize(length);
  THUNKRT_RETURN_IF_ERROR(input.Read(kLengthBytes, absl::MakeSpan(text)));
  std::shared_ptr<SafetensorsFile> file(new SafetensorsFile(std::move(input)));
  THUNKRT_RETURN_IF_ERROR(At(path.native(), file->ParseHeader(text)));
  return file;
}

absl::Status SafetensorsFile::ParseHeader(std::string_view text) {
  const json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return Invalid("its header is not JSON");
  data_offset_ = static_cast<int64_t>(kLengthBytes + text.size());
  const int64_t data_bytes = file_.size() - data_offset_;

  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const auto dtype = entry.find("dtype");
    const auto dims = ReadCounts(entry, "shape");
    const auto range = ReadCounts(entry, "data_offsets");
    if (dtype == entry.end() || !dtype->is_string() || !dims || !range || range->size() != 2 ||
        range->front() > range->back()) {
      return Invalid("its header gives tensor \"", name, "\" no proper dtype, shape and data_offsets");
    }
    if (range->back() > data_bytes) {
      return Invalid("it is cut off ", range->back() - data_bytes, " bytes before the end of tensor \"", name, "\"");
    }
    entries_[name] = {dtype->get<std::string>(), *dims, range->front(), range->back()};
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> SafetensorsFile::Find(std::string_view name, const Shape& shape) const {
  return At(file_.path().native(), OffsetOf(name, shape));
}

absl::StatusOr<int64_t> SafetensorsFile::OffsetOf(std::string_view name, const Shape& shape) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    return absl::NotFoundError(absl::StrCat("there is no tensor \"", name, "\" among its ", entries_.size()));
  }
  const auto& [dtype, dims, begin, end] = found->second;
  // A u8 buffer takes the bits of any 8-bit float, including those that are no element type.
  const bool as_bits = shape.type == ElementType::kU8 && dtype.starts_with("F8_");
  const std::optional<ElementType> type = as_bits ? shape.type : FindElementType(&ElementTypeInfo::safetensors, dtype);
  if (!type) return Invalid("tensor \"", name, "\" is of type ", dtype, " but must be ", shape);
  if (const Shape stored{*type, dims}; stored != shape && stored != StoredShape(shape)) {
    const std::string bytes = StoredShape(shape) == shape ? "" : absl::StrCat(StoredShape(shape), ", the bytes of ");
    return Invalid("tensor \"", name, "\" is ", stored, " but must be ", bytes, shape);
  }
  if (end - begin != shape.bytes()) {
    return Invalid("tensor \"", name, "\" has ", end - begin, " bytes but ", shape, " has ", shape.bytes());
  }
  return data_offset_ + begin;
}

absl::Status WriteSafetensors(const std::filesystem::path& path, const std::map<std::string, HostArray>& tensors) {
  // The format allows no gaps, so those whose lengths keep the most alignment go first.
  std::vector<const std::pair<const std::string, HostArray>*> order;
  order.reserve(tensors.size());
  for (const auto& tensor : tensors) order.push_back(&tensor);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* tensor) { return std::gcd(tensor->second.shape().bytes(), kDataAlignment); });
  json header = json::object();
  std::vector<std::string_view> pieces(2);
  int64_t end = 0;
  for (const auto* tensor : order) {
    const auto& [name, array] = *tensor;
    const Shape stored = StoredShape(array.shape());
    THUNKRT_ASSIGN_OR_RETURN(const std::string_view dtype, At("tensor \"" + name + "\"", DtypeOf(stored.type)));
    if (name == "__metadata__" || !utf8_range::IsStructurallyValid(name)) {
      return Invalid("a safetensors file cannot name a tensor \"", name, "\"");
    }
    const int64_t begin = std::exchange(end, end + array.shape().bytes());
    header[name] = {{"dtype", dtype}, {"shape", stored.dims}, {"data_offsets", {begin, end}}};
    pieces.push_back(array.bytes());
  }
  std::string text = header.dump();
  text.resize(RoundUp(static_cast<int64_t>(kLengthBytes + text.size()), kDataAlignment) - kLengthBytes, ' ');
  const uint64_t length = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  pieces[1] = text;
  return WriteFile(path, pieces);
}

}  // namespace thunkrt
