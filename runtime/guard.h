// Keeps what follows a stopped loop from running.
//
// A loop that is cut short leaves data that the program could never have produced, such as indices that were not
// written, and a kernel given those may fault. So in a recording, the commands that depend on a loop go under a Guard.
// So does all that follows a command which writes the stop flag, as an Assert does.
#pragma once

#include "device/command.h"

namespace thunkrt {

// Whether it, or a command nested in it, looks at the stop flag and so may end early.
bool IsStoppable(const Command& command);

// `commands` are ordered, and need ordering again if this returns true.
bool AddGuards(Block& commands);

}  // namespace thunkrt
