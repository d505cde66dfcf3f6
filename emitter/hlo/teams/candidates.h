// The ways in which teams could run one loop.
#pragma once

#include <vector>

#include "emitter/hlo/target.h"
#include "emitter/hlo/teams/splitting.h"

namespace thunkrt::hlo {

struct Candidate {
  Chunks chunks;
  Teams teams;
  TeamGraph team;
  // Estimated, in microseconds.
  double time = 0;
};

// The fastest first. Selection may still find that a team cannot do one of the operations.
std::vector<Candidate> FindCandidates(const WantedLoop& loop, const Target& target);

}  // namespace thunkrt::hlo
