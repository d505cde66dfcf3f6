#include "format/literal.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "format/element.h"
#include "format/packing.h"

namespace thunkrt {
namespace {

std::string Quoted(std::string_view text) {
  constexpr size_t kShown = 40;
  return absl::StrCat("\"", text.substr(0, kShown), text.size() > kShown ? "...\"" : "\"");
}

// The double next to the number in `text` on one side: `direction` is FE_DOWNWARD or FE_UPWARD.
double ParseRounding(const std::string& text, int direction) {
  static const locale_t kPlainLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  const int before = std::fegetround();
  std::fesetround(direction);
  const double value = strtod_l(text.c_str(), nullptr, kPlainLocale);
  std::fesetround(before);
  return value;
}

// A double that gives, when it is stored as `type`, what the number itself would.
absl::StatusOr<double> ParseReal(std::string_view text, ElementType type) {
  double nearest = 0;
  if (!absl::SimpleAtod(text, &nearest)) return Invalid("is not a number");
  if (std::isinf(nearest) && !absl::StrContainsIgnoreCase(text, "inf")) return Invalid("does not fit in ", type);
  if (RealType(type) == ElementType::kF64 || !std::isfinite(nearest)) return nearest;
  // The nearest double misleads a narrower type only if it is halfway between two of its values, and those doubles end
  // in at least 28 zeros.
  const bool is_narrow_float = IsFloat(RealType(type));
  if (is_narrow_float && std::countr_zero(std::bit_cast<uint64_t>(nearest)) < 28) return nearest;
  const std::string terminated(text);
  const double below = ParseRounding(terminated, FE_DOWNWARD);
  const double above = ParseRounding(terminated, FE_UPWARD);
  if (below == above) return nearest;
  if (is_narrow_float) return std::bit_cast<uint64_t>(below) % 2 == 1 ? below : above;
  if (std::abs(nearest) > 0x1p64) return Invalid("does not fit in ", type);
  // Text such as 1.152921504606847e+18 is how other programs print 2^60, which is another integer.
  if (std::abs(nearest) >= 0x1p53) return Invalid("is exact only if written as plain digits");
  return Invalid("is not an integer, as ", type, " needs");
}

// "1.5", "2j", "1-2e-3j", or "(1+2j)" as Python prints it.
absl::StatusOr<std::complex<double>> ParseNumber(std::string_view text, ElementType type) {
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  if (!absl::ConsumeSuffix(&text, "j")) return ParseReal(text, type);
  size_t sign = text.find_last_of("+-");
  while (sign != std::string_view::npos && sign > 0 && absl::ascii_tolower(text[sign - 1]) == 'e') {
    sign = text.find_last_of("+-", sign - 1);
  }
  if (sign == std::string_view::npos || sign == 0) {
    THUNKRT_ASSIGN_OR_RETURN(const double imag, ParseReal(text, type));
    return std::complex<double>(0, imag);
  }
  THUNKRT_ASSIGN_OR_RETURN(const double real, ParseReal(text.substr(0, sign), type));
  THUNKRT_ASSIGN_OR_RETURN(const double imag, ParseReal(text.substr(sign + 1), type));
  return std::complex<double>(real, text[sign] == '-' ? -imag : imag);
}

absl::Status Store(std::string_view text, HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  if (absl::EqualsIgnoreCase(text, "true")) return StoreInteger(array, index, 1);
  if (absl::EqualsIgnoreCase(text, "false")) return StoreInteger(array, index, 0);
  if (absl::int128 integer = 0; IsInteger(type) && absl::SimpleAtoi(text, &integer)) {
    return StoreInteger(array, index, integer);
  }
  THUNKRT_ASSIGN_OR_RETURN(const std::complex<double> value, ParseNumber(text, type));
  return StoreNumber(array, index, value);
}

// Appends the elements of the list for `axis` that starts `text`, and drops that list from `text`.
absl::Status SplitList(std::string_view& text, const Shape& shape, int axis, std::vector<std::string_view>& elements) {
  const auto take = [&](std::string_view mark) {
    text = absl::StripLeadingAsciiWhitespace(text);
    return absl::ConsumePrefix(&text, mark);
  };
  if (axis == shape.rank()) {
    if (take("[")) return Invalid("the literal has more than the ", shape.rank(), " dimensions of ", shape);
    const size_t end = std::min(text.find_first_of(",]"), text.size());
    elements.push_back(absl::StripTrailingAsciiWhitespace(text.substr(0, end)));
    text.remove_prefix(end);
    return absl::OkStatus();
  }
  if (!take("[")) return Invalid("expected a list for dimension ", axis, " of ", shape, " at ", Quoted(text));
  int64_t count = 0;
  while (!take("]")) {
    if (text.empty()) return Invalid("the literal lacks a closing \"]\"");
    THUNKRT_RETURN_IF_ERROR(SplitList(text, shape, axis + 1, elements));
    ++count;
    if (!take(",") && !text.empty() && !text.starts_with(']')) return Invalid("expected \",\" at ", Quoted(text));
  }
  if (count == shape.dims[axis]) return absl::OkStatus();
  return Invalid("a list has ", count, " entries, but dimension ", axis, " of ", shape, " is ", shape.dims[axis]);
}

absl::StatusOr<HostArray> ParseElements(const std::vector<std::string_view>& elements, const Shape& shape) {
  THUNKRT_ASSIGN_OR_RETURN(HostArray array, HostArray::Create(shape));
  for (size_t i = 0; i < elements.size(); ++i) {
    if (const absl::Status status = Store(elements[i], array, static_cast<int64_t>(i)); !status.ok()) {
      return Invalid(Quoted(elements[i]), " ", status.message());
    }
  }
  return array;
}

absl::StatusOr<HostArray> Broadcast(const HostArray& element, const Shape& shape) {
  THUNKRT_ASSIGN_OR_RETURN(HostArray array, HostArray::Create(shape));
  const absl::Span<char> bytes = array.as<char>();
  if (bytes.empty()) return array;
  size_t filled = element.bytes().copy(bytes.data(), bytes.size());
  if (IsPacked(shape.type)) bytes[0] = static_cast<char>(RepeatInByte(shape.type, bytes[0]));
  for (; filled < bytes.size(); filled *= 2) {
    std::memcpy(&bytes[filled], bytes.data(), std::min(filled, bytes.size() - filled));
  }
  return array;
}

}  // namespace

absl::StatusOr<HostArray> ParseLiteral(std::string_view text, const Shape& shape) {
  THUNKRT_RETURN_IF_ERROR(shape.Check());
  text = absl::StripAsciiWhitespace(text);
  if (!text.starts_with('[')) {
    THUNKRT_ASSIGN_OR_RETURN(const HostArray element, ParseElements({text}, {.type = shape.type}));
    return Broadcast(element, shape);
  }
  std::vector<std::string_view> elements;
  THUNKRT_RETURN_IF_ERROR(SplitList(text, shape, 0, elements));
  if (!text.empty()) return Invalid("unexpected ", Quoted(text), " after the literal");
  return ParseElements(elements, shape);
}

}  // namespace thunkrt
