// NumPy's .npy files: formats 1.0 to 3.0, either byte order, C or Fortran order, and bf16 as ml_dtypes saves it.
// A type that the format cannot name is written as f32, or as s8 if it is an integer, which hold all its values.
//
// No memory is taken for an array until its header has been found to agree with the file's length.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "format/host_array.h"

namespace thunkrt {

// May refuse an array by its shape, before it is read.
using ShapeCheck = std::function<absl::Status(const Shape&)>;

// Errors name the file.
absl::StatusOr<HostArray> ReadNpy(const std::filesystem::path& path, const ShapeCheck& check = {});
absl::StatusOr<HostArray> ParseNpy(std::string_view bytes, const ShapeCheck& check = {});
// From a source of `size` bytes. `read` gives the next `count` of them, and is never asked for more than are left.
absl::StatusOr<HostArray> ReadNpyFrom(absl::FunctionRef<absl::Status(char* to, int64_t count)> read, int64_t size,
                                      const ShapeCheck& check);

// What goes before the elements. The type is one that the format can name.
std::string NpyHeader(const Shape& shape);
// Calls `write` once, with the two parts of the file.
absl::Status WriteNpyTo(absl::FunctionRef<absl::Status(std::string_view header, std::string_view elements)> write,
                        const HostArray& array);
// Whole or not at all.
absl::Status WriteNpy(const HostArray& array, const std::filesystem::path& path);

}  // namespace thunkrt
