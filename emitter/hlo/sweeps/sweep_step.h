// Makes one kSweep step from scalars of a tile function.
#pragma once

#include <optional>
#include <vector>

#include "emitter/hlo/sweeps/hiding.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

struct SweepRequest {
  // As Sweep::Sum, with [batch, columns, width] for its matrix.
  struct Sum {
    Sweep::Sum::Kind kind = Sweep::Sum::Kind::kMatrix;
    Mapped matrix;
    // The result's shape, and where [batch, rows, width] lies in it.
    Shape shape;
    IndexMap places;
  };

  // The anchor's, and the axis of those that are the rows.
  Dims dims;
  int axis = 1;
  bool allow_tf32 = false;
  Sweep::Softmax softmax = Sweep::Softmax::kNone;
  // One for each sum, or a softmax's score and factor.
  Nodes terms;
  std::vector<Sum> sums;
};

class SweepStep {
 public:
  // Nothing if it has too many products, or no block holds its tiles.
  static std::optional<SweepStep> Plan(TileFunction& function, SweepRequest request, const Target& target);

  // How many blocks share a row. With more than one, each result is f32[parts, batch, rows, width], whatever was asked.
  int64_t parts() const { return sweep_.parts; }
  // Those that it reads, without which no result can be had.
  Nodes Arrays() const;
  // Gives the result of each sum, and then a softmax's largest scores and totals as f32[parts, batch, rows, 1].
  Nodes Add(GraphBuilder& graph);

  SweepRequest request;

 private:
  SweepStep(TileFunction& function, SweepRequest given) : request(std::move(given)), function_(function) {}

  bool is_exact() const;
  Node* AddLines(const Mapped& lines, GraphBuilder& graph);
  Node* FindContents(GraphBuilder& graph);
  Node* Cheaper(Node* scalar, const Nodes& operands, GraphBuilder& graph);
  GraphPtr MakeFunction(Nodes& operands, GraphBuilder& graph);

  TileFunction& function_;
  Sweep sweep_;
  Nodes products_;
  // The operands in memory, as Sweep::lines has them.
  std::vector<Mapped> lines_;
  std::optional<Hiding> hiding_;
};

}  // namespace thunkrt::hlo
