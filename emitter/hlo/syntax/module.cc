#include "emitter/hlo/syntax/module.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace thunkrt::hlo {

std::vector<Shape> Type::Flatten() const {
  if (array) return {*array};
  std::vector<Shape> shapes;
  for (const Type& element : elements) std::ranges::move(element.Flatten(), std::back_inserter(shapes));
  return shapes;
}

std::string Type::ToString() const {
  if (array) return array->ToString();
  const auto append = [](std::string* out, const Type& element) { out->append(element.ToString()); };
  return absl::StrCat("(", absl::StrJoin(elements, ", ", append), ")");
}

std::string_view Find(const AttributeList& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  // Not a null view, which splits into no pieces at all.
  return found == attributes.end() ? "" : found->text;
}

std::string Module::Where(int line) const { return absl::StrCat(file_name, ":", line); }

std::string Module::From(int line) const {
  const auto found = sources.find(line);
  return found == sources.end() ? "" : absl::StrCat(" from ", found->second.file, ":", found->second.line);
}

std::string Module::Origin(int line) const {
  const auto found = sources.find(line);
  const Source source = found == sources.end() ? Source{file_name, line} : found->second;
  return absl::StrCat(source.file.substr(source.file.rfind('/') + 1), ":", source.line);
}

}  // namespace thunkrt::hlo
