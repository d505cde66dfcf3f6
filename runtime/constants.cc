#include "runtime/constants.h"

#include <xxhash.h>

#include <algorithm>

#include "base/file.h"
#include "base/status.h"

namespace thunkrt {
namespace {

// That of a float4. Code that is handed a constant may assume it unasked, since a GPU's copy always has it.
constexpr int32_t kVectorAlignment = 16;

// For each slot, the most that any thunk assumes of its address.
std::vector<int32_t> FindAlignments(const Program& program) {
  std::vector<int32_t> alignments(program.scope().slot_count(), 1);
  const auto note = [&](const Thunk& thunk) {
    const int32_t least = thunk.kind() == "kernel" || thunk.kind() == "custom_call" ? kVectorAlignment : 1;
    for (const Use& use : thunk.uses()) {
      alignments[use.operand.slot] = std::max({alignments[use.operand.slot], use.operand.alignment, least});
    }
    return absl::OkStatus();
  };
  ForEachThunk(program.thunks(), note).IgnoreError();
  return alignments;
}

// A copy at the start of a page that, like the original, takes no heap.
absl::StatusOr<Memory> MapCopy(std::string_view contents) {
  ASSIGN_OR_RETURN(const TemporaryDirectory folder, TemporaryDirectory::Create());
  RETURN_IF_ERROR(WriteFile(folder.path() / "tensor", {contents}));
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(folder.path() / "tensor"));
  return Memory(const_cast<char*>(file.bytes().data()), std::ssize(contents), [file] {});
}

std::string IdentityOf(const Weights::Tensor& tensor) {
  const MappedFile& file = tensor.file->file();
  return absl::StrCat(file.identity(), " at ", tensor.bytes.data() - file.bytes().data());
}

std::string IdentityOf(const std::string& contents) {
  const XXH128_hash_t hash = XXH3_128bits(contents.data(), contents.size());
  return absl::StrCat(hash.high64, " ", hash.low64);
}

}  // namespace

class Constants::Uploader {
 public:
  Uploader(Device& device, const Allocator& allocator, ConstantPool* pool)
      : device_(device), allocator_(allocator), pool_(pool) {}

  // Whether thunks read tensors from mapped files.
  bool maps() const { return device_.description().platform == "host" && !allocator_; }

  // `tensor` is null for a constant that is in the program.
  absl::StatusOr<std::shared_ptr<const Memory>> Get(const Buffer& buffer, const Weights::Tensor* tensor) {
    const std::string_view contents = tensor ? tensor->bytes : *buffer.contents;
    const auto copy = [&] {
      return tensor && maps() && !contents.empty() ? MapCopy(contents) : Copy(buffer, contents);
    };
    if (pool_ == nullptr) {
      ASSIGN_OR_RETURN(Memory memory, copy());
      return std::make_shared<const Memory>(std::move(memory));
    }
    const std::string key =
        absl::StrCat(device_.description().id(), buffer.in_host_memory ? " pinned " : " ", buffer.shape.bytes(),
                     " bytes of ", tensor ? IdentityOf(*tensor) : IdentityOf(*buffer.contents));
    return pool_->Share(key, [&]() -> absl::StatusOr<Memory> {
      ASSIGN_OR_RETURN(Memory memory, copy());
      // Another thread may use it as soon as it is in the pool.
      RETURN_IF_ERROR(Wait());
      return memory;
    });
  }

  absl::Status Wait() { return stream_ ? stream_->Wait() : absl::OkStatus(); }

 private:
  absl::StatusOr<Memory> Copy(const Buffer& buffer, std::string_view contents) {
    if (!stream_) {
      ASSIGN_OR_RETURN(stream_, device_.CreateStream());
    }
    const int64_t bytes = buffer.shape.bytes();
    ASSIGN_OR_RETURN(Memory memory,
                     buffer.in_host_memory ? device_.AllocatePinned(bytes) : Allocate(allocator_, *stream_, bytes));
    absl::Status status = stream_->CopyRepeating(contents, memory.data(), bytes);
    if (status.ok()) return memory;
    stream_->Drain();
    return status;
  }

  Device& device_;
  const Allocator& allocator_;
  ConstantPool* pool_;
  std::shared_ptr<Stream> stream_;
};

absl::StatusOr<std::shared_ptr<const Constants>> Constants::Upload(const Program& program, const Weights& weights,
                                                                   Device& device, const Allocator& allocator,
                                                                   ConstantPool* pool) {
  Uploader uploader(device, allocator, pool);
  const bool in_place = uploader.maps() && !weights.empty();
  const std::vector<int32_t> alignments = in_place ? FindAlignments(program) : std::vector<int32_t>();
  auto constants = std::make_shared<Constants>();
  const auto add = [&](const Buffer& buffer) -> absl::Status {
    const Weights::Tensor* tensor = weights.Of(buffer);
    if (tensor && in_place && reinterpret_cast<uintptr_t>(tensor->bytes.data()) % alignments[buffer.slot] == 0) {
      constants->addresses_.emplace_back(buffer.slot, const_cast<char*>(tensor->bytes.data()));
      constants->owners_.push_back(tensor->file);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(std::shared_ptr<const Memory> memory, uploader.Get(buffer, tensor));
    constants->addresses_.emplace_back(buffer.slot, memory->data());
    constants->owners_.push_back(std::move(memory));
    return absl::OkStatus();
  };
  absl::Status status;
  for (const Buffer& buffer : program.scope().buffers()) {
    if (status.ok() && buffer.role == Role::kConstant && !buffer.is_view) {
      status = At(absl::StrCat("constant \"", buffer.name, "\""), add(buffer));
    }
  }
  status.Update(uploader.Wait());
  RETURN_IF_ERROR(status);
  return constants;
}

}  // namespace thunkrt
