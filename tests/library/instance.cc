#include "tests/library/instance.h"

#include <cmath>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/library/reference.h"

namespace thunkrt::testing {
namespace {

constexpr int64_t kGuardBytes = 256;

ExactArray Exact(const HostArray& array) {
  ExactArray exact{array.shape().dims, {}};
  for (int64_t i = 0, count = array.shape().elements(); i < count; ++i) exact.values.push_back(array.Get(i));
  return exact;
}

// Each element may be off by `tolerance` times its own size and that of a typical one. NaN must stay NaN.
::testing::AssertionResult Close(const ExactArray& got, const ExactArray& want, double tolerance) {
  double squares = 0, count = 0;
  for (const std::complex<double> x : want.values) {
    if (std::isnan(x.real())) continue;
    squares += std::norm(x);
    ++count;
  }
  // An activation may leave every element far smaller than the sums that it came from.
  const double typical = std::max(std::sqrt(squares / count), 0.05);
  for (size_t i = 0; i < want.values.size(); ++i) {
    const std::complex<double> a = got.values[i], b = want.values[i];
    if (std::isnan(b.real()) ? std::isnan(a.real()) : std::abs(a - b) <= tolerance * (std::abs(b) + typical)) continue;
    return ::testing::AssertionFailure() << "element " << i << " is " << a << ", not " << b << "; typical is "
                                         << typical;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

Shape Instance::View::holder_shape() const { return {ElementType::kU8, {offset + shape.bytes() + kGuardBytes}}; }

HostArray Instance::View::From(const Arrays& arrays) const {
  HostArray array(shape);
  std::ranges::copy(arrays.at(holder()).bytes().substr(offset, shape.bytes()), array.as<char>().begin());
  return array;
}

Instance::Instance(const Case& row, int number) : row_(row), number_(number), thunk_(row.kind + " { ") {
  for (const std::string_view entry : absl::StrSplit(row.arrays, ' ', absl::SkipEmpty())) {
    const std::vector<std::string> parts = absl::StrSplit(entry, absl::ByAnyChar(":+"));
    const View& view = views_.emplace_back(View{absl::StrCat(parts[0], number), Must(Shape::Parse(parts[1])),
                                                kGuardBytes + (parts.size() > 2 ? std::stoi(parts[2]) : 0)});
    absl::StrAppendFormat(&buffers_,
                          "buffers { name: '%s' type: '%v' role: IN_OUT }\n"
                          "buffers { name: '%s' type: '%v' view { of: '%s' offset: %d } }\n",
                          view.holder(), view.holder_shape(), view.name, view.shape, view.holder(), view.offset);
    absl::StrAppend(&thunk_, parts[0], ": '", view.name, "' ");
  }
  absl::StrAppend(&thunk_, row.options, " }");
}

Arrays Instance::Inputs(int seed) const {
  std::mt19937 engine(seed * 100 + number_);
  const auto random = [&](ElementType type) {
    const double x = static_cast<double>(engine()) / 0x1p31 - 1;
    return IsInteger(type) ? std::floor(x * 128) : x;
  };
  const bool result_is_read = absl::StrContains(row_.options, "beta") && !absl::StrContains(row_.arrays, "c:");
  Arrays arrays;
  for (const View& view : views_) {
    HostArray holder(view.holder_shape());
    std::ranges::fill(holder.as<uint8_t>(), 0xFF);
    if (&view != &views_.back() || result_is_read) {
      HostArray array(view.shape);
      for (int64_t i = 0, count = view.shape.elements(); i < count; ++i) {
        array.Set(i, {random(view.shape.type), IsComplex(view.shape.type) ? random(view.shape.type) : 0});
      }
      std::ranges::copy(array.bytes(), holder.as<char>().begin() + view.offset);
    }
    arrays.emplace(view.holder(), std::move(holder));
  }
  return arrays;
}

// Rounding to TF32 would be ten times the tolerance of f32.
double Instance::Tolerance() const {
  switch (RealType(views_.back().shape.type)) {
    case ElementType::kBF16:
      return 1.2e-2;
    case ElementType::kF16:
      return 2e-3;
    case ElementType::kF32:
      return absl::StrContains(row_.options, "allow_tf32") ? 4e-3 : 2e-5;
    case ElementType::kF64:
      return 1e-12;
    default:
      return 0;
  }
}

::testing::AssertionResult Instance::Check(const Arrays& before, const Arrays& after, int times) const {
  const View& result = views_.back();
  ExactArrays exact;
  for (const View& view : views_) {
    exact[view.name] = Exact(view.From(before));
    std::string was(before.at(view.holder()).bytes()), is(after.at(view.holder()).bytes());
    if (&view == &result) {
      was.erase(view.offset, view.shape.bytes());
      is.erase(view.offset, view.shape.bytes());
    }
    if (was != is) {
      return ::testing::AssertionFailure() << view.name << (&view == &result ? " overran" : " changed") << " in "
                                           << row_.arrays << " " << row_.options;
    }
  }
  // Only a thunk that reads its result gives anything new the second time.
  if (!absl::StrContains(row_.options, "beta")) times = std::min(times, 1);
  for (int i = 0; i < times; ++i) RunReference(thunk_, exact);
  return Close(Exact(result.From(after)), exact[result.name], Tolerance() * times)
         << " in " << row_.arrays << " " << row_.options;
}

}  // namespace thunkrt::testing
