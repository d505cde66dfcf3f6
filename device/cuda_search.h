// Finds NVIDIA's libraries, however they were installed. Thread-safe.
//
// The order is the one that NVIDIA's own Python packages use: a copy that the process has loaded already, pip's wheels,
// the active conda environment, the loader's path, and last the toolkit's folder. Nothing is remembered, so a library
// that is installed or loaded after a failure is found by the next call.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "device/dynamic_library.h"

namespace thunkrt {

struct CudaLibrary {
  std::string_view name;
  std::string_view soname;
  // The pip package that has it, and where that puts its `lib`.
  std::string_view wheel;
  std::string_view wheel_folder;
  std::string_view needed_for;
};

inline constexpr CudaLibrary kNvrtcLibrary = {"NVRTC", "libnvrtc.so.13", "nvidia-cuda-nvrtc", "nvidia/cu13",
                                              "compiling kernels"};
inline constexpr CudaLibrary kCublasLtLibrary = {"cuBLASLt", "libcublasLt.so.13", "nvidia-cublas", "nvidia/cu13",
                                                 "Gemm"};
inline constexpr CudaLibrary kCublasLibrary = {"cuBLAS", "libcublas.so.13", "nvidia-cublas", "nvidia/cu13",
                                               "TriangularSolve and Solver"};
inline constexpr CudaLibrary kCufftLibrary = {"cuFFT", "libcufft.so.12", "nvidia-cufft", "nvidia/cu13", "Fft"};
inline constexpr CudaLibrary kCusolverLibrary = {"cuSOLVER", "libcusolver.so.12", "nvidia-cusolver", "nvidia/cu13",
                                                 "Solver"};
inline constexpr CudaLibrary kCudnnLibrary = {"cuDNN", "libcudnn.so.9", "nvidia-cudnn-cu13", "nvidia/cudnn",
                                              "Convolution"};
inline constexpr CudaLibrary kNcclLibrary = {"NCCL", "libnccl.so.2", "nvidia-nccl-cu13", "nvidia/nccl", "Collective"};
// All but the driver. The extra `cuda13` in pyproject.toml has their wheels.
inline constexpr CudaLibrary kCudaLibraries[] = {kNvrtcLibrary,    kCublasLtLibrary, kCublasLibrary, kCufftLibrary,
                                                 kCusolverLibrary, kCudnnLibrary,    kNcclLibrary};

// `wheel` is the pip package that the error suggests.
absl::StatusOr<DynamicLibrary> OpenCudaLibrary(const std::string& soname, std::string_view wheel);
inline absl::StatusOr<DynamicLibrary> OpenCudaLibrary(const CudaLibrary& library) {
  return OpenCudaLibrary(std::string(library.soname), library.wheel);
}

// The existing folders of CUDA headers for a compiler that was loaded from `library`. Its own installation comes first.
// The others supply what that lacks, as NVRTC's wheel has none of the toolkit's headers.
std::vector<std::filesystem::path> CudaIncludeFolders(const std::filesystem::path& library);

// Adds a folder that pip installs into, such as an entry of Python's sys.path. The one that holds thunkrt's own Python
// package is always searched, after those that were added.
void AddSitePackages(const std::filesystem::path& folder);

}  // namespace thunkrt
