#include "runtime/program.h"

#include <algorithm>

#include "base/status.h"
#include "format/program.pb.h"
#include "runtime/data_flow.h"
#include "thunks/checker.h"

namespace thunkrt {
namespace {

absl::Status AddFeed(const Thunk& thunk, std::vector<Feed>& feeds) {
  const std::optional<Feed> feed = FeedOf(thunk);
  if (!feed) return absl::OkStatus();
  const auto known = std::ranges::find(feeds, feed->name, &Feed::name);
  if (known == feeds.end()) {
    feeds.push_back(*feed);
  } else if (known->is_infeed != feed->is_infeed) {
    return Invalid(thunk.where(), ": queue \"", feed->name, "\" is used both for Infeed and for Outfeed");
  } else if (known->shape != feed->shape) {
    return Invalid(thunk.where(), ": queue \"", feed->name, "\" holds ", feed->shape, " here but ", known->shape,
                   " elsewhere");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(const ProgramFile& file) {
  const proto::Program& message = *file.program;
  std::shared_ptr<Program> program(new Program);
  program->name_ = message.name();
  const auto where_buffer = [&](int index) {
    return absl::StrCat(file.Where(&message.buffers(index)), ": buffer \"", message.buffers(index).name(), "\"");
  };
  for (int i = 0; i < message.buffers_size(); ++i) {
    if (const absl::Status status = program->scope_.AddBuffer(message.buffers(i)); !status.ok())
      return At(where_buffer(i), status);
    if (const Buffer& added = program->scope_.buffers().back(); added.is_parameter())
      program->parameters_.push_back(&added);
  }
  for (const proto::Module& module : message.modules()) {
    program->module_wheres_.push_back(absl::StrCat(file.Where(&module), ": module \"", module.name(), "\""));
    RETURN_IF_ERROR(At(program->module_wheres_.back(), program->scope_.AddModule(module)));
  }
  ThunkChecker checker(program->scope_, file);
  for (const proto::Thunk& thunk : message.thunks()) {
    ASSIGN_OR_RETURN(auto checked, checker.Check(thunk, absl::StrCat("thunks[", program->thunks_.size(), "]")));
    program->thunks_.push_back(std::move(checked));
  }
  RETURN_IF_ERROR(ForEachThunk(program->thunks_, [&](const Thunk& thunk) { return AddFeed(thunk, program->feeds_); }));
  RETURN_IF_ERROR(CheckDataFlow(program->scope_, program->thunks_, where_buffer));
  return program;
}

absl::StatusOr<std::shared_ptr<const Program>> Program::Read(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const ProgramFile file, ReadProgramFile(path));
  return Create(file);
}

absl::StatusOr<std::shared_ptr<const Program>> Program::FromText(std::string_view text) {
  ASSIGN_OR_RETURN(const ProgramFile file, ParseProgramText(text));
  return Create(file);
}

}  // namespace thunkrt
