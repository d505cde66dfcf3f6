#include "diagnose/value.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "format/compare.h"

namespace thunkrt::diagnose {
namespace {

constexpr int64_t kMaxSamples = 1024;

// Devices round intermediate values differently, so the tolerance follows the thunk's least precise operand.
double DefaultRtol(const Thunk& thunk) {
  double rtol = thunk.allows_tf32() ? 1e-2 : Tolerance().rtol;
  for (const Use& use : thunk.uses()) rtol = std::max(rtol, InfoOf(use.shape().type).tolerance);
  return rtol;
}

// A sum that cancels to nearly 0 still has the rounding error of its terms. The buffer's median magnitude estimates
// those.
double MedianMagnitude(const HostArray& array) {
  std::vector<double> samples;
  const int64_t count = array.shape().elements();
  for (int64_t i = 0; i < count; i += CeilDiv(count, kMaxSamples) | 1) {
    if (const double size = std::abs(array.Get(i)); size > 0 && std::isfinite(size)) samples.push_back(size);
  }
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  return samples[(samples.size() - 1) / 2];
}

}  // namespace

void ClearElement(HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  std::fill_n(&array.as<char>()[ByteOffset(type, index)], ByteSize(type), 0);
}

std::optional<int64_t> Value::FirstUnwritten() const {
  const auto found = std::ranges::find(unwritten, 1);
  return found == unwritten.end() ? std::nullopt : std::optional(found - unwritten.begin());
}

std::optional<Difference> Compare(HostArray got, const Value& want, const Thunk* thunk, const CheckOptions& options) {
  if (got.shape() != want.array.shape()) return Difference{.text = *FindDifference(got, want.array)};
  for (int64_t i = 0; i < want.unwritten.size(); ++i) {
    if (want.unwritten[i]) ClearElement(got, i);
  }
  if (got == want.array) return std::nullopt;
  const double rtol = options.rtol.value_or(thunk ? DefaultRtol(*thunk) : Tolerance().rtol);
  const Tolerance tolerance{.rtol = rtol, .atol = options.atol + rtol * MedianMagnitude(want.array)};
  const std::optional<int64_t> element = FirstDifferentElement(got, want.array, tolerance);
  if (!element) return std::nullopt;
  return Difference{element, *FindDifference(got, want.array, tolerance)};
}

std::optional<int64_t> FindNonFinite(const HostArray& array, bool nan) {
  if (!IsFloat(array.shape().type) && !IsComplex(array.shape().type)) return std::nullopt;
  const auto matches = [nan](double x) { return nan ? std::isnan(x) : std::isinf(x); };
  for (int64_t i = 0, count = array.shape().elements(); i < count; ++i) {
    if (const std::complex<double> x = array.Get(i); matches(x.real()) || matches(x.imag())) return i;
  }
  return std::nullopt;
}

}  // namespace thunkrt::diagnose
