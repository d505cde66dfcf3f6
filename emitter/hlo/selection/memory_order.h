// Orders a selected graph for a low peak of memory.
#pragma once

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// HLO's text has each value just before its first user. So a bias's gradient, which only the optimiser uses, comes
// last, and keeps a layer's whole gradient in memory until then. This moves steps that give less than they read to
// where their operands are made, if that lowers the peak.
void OrderForMemory(Graph& graph, bool fuse);

}  // namespace thunkrt::hlo
