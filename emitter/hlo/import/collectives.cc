// Collectives. A program runs on one device, which is then its own only partner.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

// `attribute` lists devices in braces, or counts them as in [1,1]<=[1].
absl::Status CheckOneDevice(Site& site, std::string_view attribute) {
  const std::string_view devices = site.attributes.Text(attribute);
  const char highest = devices.starts_with('{') ? '0' : '1';
  if (std::ranges::none_of(devices, [&](char c) { return absl::ascii_isdigit(c) && c > highest; }) &&
      !absl::StrContains(devices, "10") && !absl::StrContains(devices, "11")) {
    return absl::OkStatus();
  }
  return absl::UnimplementedError(absl::StrCat(attribute, "=", devices.substr(0, 200),
                                               " has several devices, but a program runs on one; use a mesh of one"));
}

}  // namespace

Imported ImportCollective(Site& site) {
  THUNKRT_RETURN_IF_ERROR(CheckOneDevice(site, "replica_groups"));
  // A broadcast may be told its root by a last operand.
  return Nodes(site.operands.begin(), site.operands.end() - (site.attributes.Flag("has_dynamic_root") ? 1 : 0));
}

// A device that nothing is sent to gets zeros.
Imported ImportCollectivePermute(Site& site) {
  THUNKRT_RETURN_IF_ERROR(CheckOneDevice(site, "source_target_pairs"));
  Nodes results = site.operands;
  if (absl::StrContains(site.attributes.Text("source_target_pairs"), '0')) return results;
  for (Node*& result : results) result = site.graph.Zeros(result->shape);
  return results;
}

}  // namespace thunkrt::hlo
