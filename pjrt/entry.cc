#include "pjrt/entry.h"

#include <utility>

#include "base/exceptions.h"

namespace thunkrt::pjrt {
namespace {

thread_local bool in_plugin = false;

struct Error : PJRT_Error {
  absl::Status status;
};

const absl::Status& StatusOf(const PJRT_Error* error) { return static_cast<const Error*>(error)->status; }

constexpr PJRT_Error_FunctionTable kErrorFunctions = {
    .struct_size = PJRT_Error_FunctionTable_STRUCT_SIZE,
    .instance_size = sizeof(PJRT_Error),
    .destroy = [](PJRT_Error* error) { delete static_cast<Error*>(error); },
    .message =
        [](const PJRT_Error* error, const char** message, size_t* size) {
          const std::string_view text = StatusOf(error).message();
          Show(text, *message, *size);
        },
    // PJRT numbers its codes as Abseil does.
    .get_code = [](const PJRT_Error* error) { return static_cast<PJRT_Error_Code>(StatusOf(error).code()); },
    .for_each_payload = [](const PJRT_Error*, PJRT_Error_PayloadVisitor, void*) {},
};

}  // namespace

PJRT_Error* ToError(const absl::Status& status) {
  return status.ok() ? nullptr : new Error{{&kErrorFunctions}, status};
}

bool IsInPlugin() { return in_plugin; }

PJRT_Error* Enter(absl::FunctionRef<absl::Status()> function) {
  const bool was_in_plugin = std::exchange(in_plugin, true);
  const absl::Status status = CatchExceptions(function);
  in_plugin = was_in_plugin;
  return ToError(status);
}

absl::Status InterruptibleWaiter::CheckInterrupt() {
  absl::Status status = IsInterruptible() ? TheEmbedder().check_interrupt() : absl::OkStatus();
  interrupted |= !status.ok();
  return status;
}

void DefineErrors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* a) { kErrorFunctions.destroy(a->error); };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* a) {
    kErrorFunctions.message(a->error, &a->message, &a->message_size);
  };
  Define(api.PJRT_Error_GetCode, [](auto& a) { a.code = kErrorFunctions.get_code(a.error); });
  Define(api.PJRT_Error_ForEachPayload, [](auto&) {});
}

}  // namespace thunkrt::pjrt
