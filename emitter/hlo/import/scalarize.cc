#include "emitter/hlo/import/scalarize.h"

#include <optional>

#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/rewrite.h"

namespace thunkrt::hlo {
namespace {

// Of scalars, counting each trip of a loop. The function is copied into kernels many times over.
constexpr int64_t kMaxScalars = 4096;

// The elements of one array.
using Scalars = Nodes;
using ScalarArrays = std::vector<Scalars>;

Dims CoordinatesOf(int64_t index, const Dims& dims) {
  Dims coordinates(dims.size());
  for (size_t d = dims.size(); d-- > 0; index /= dims[d]) coordinates[d] = index % dims[d];
  return coordinates;
}

int64_t PlaceOf(int64_t index, const Strided& view) {
  const Dims coordinates = CoordinatesOf(index, view.dims);
  int64_t place = view.offset;
  for (size_t d = 0; d < coordinates.size(); ++d) place += coordinates[d] * view.strides[d];
  return place;
}

HostArray ElementOf(const HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  HostArray element(Shape{type});
  if (IsPacked(type)) {
    element.Set(0, array.Get(index));
  } else {
    array.bytes().copy(element.as<char>().data(), ByteSize(type), ByteOffset(type, index));
  }
  return element;
}

class Scalarizer {
 public:
  explicit Scalarizer(GraphBuilder& graph) : graph_(graph) {}

  std::optional<ScalarArrays> Run(const Graph& function, const ScalarArrays& arguments) {
    ScalarArrays values(function.nodes.size());
    const auto values_of = [&](const Nodes& nodes) {
      ScalarArrays found;
      for (const Node* node : nodes) found.push_back(values[node->id]);
      return found;
    };
    for (size_t i = 0; i < arguments.size(); ++i) values[function.parameters[i]->id] = arguments[i];
    for (const auto& node : function.nodes) {
      if (!Spend(node->elements()) || node->has_effects) return std::nullopt;
      if (node->op == Op::kParameter || node->op == Op::kResult) continue;
      const ScalarArrays operands = values_of(node->operands);
      if (!node->is_step()) {
        for (int64_t i = 0; i < node->elements() && Spend(0); ++i)
          values[node->id].push_back(Element(*node, operands, i));
        continue;
      }
      const std::optional<ScalarArrays> results = Step(*node, operands);
      if (!results) return std::nullopt;
      for (size_t i = 0; i < results->size(); ++i) values[node->results[i]->id] = (*results)[i];
    }
    return Spend(0) ? std::optional(values_of(function.results)) : std::nullopt;
  }

 private:
  bool Spend(int64_t scalars) { return (spent_ += scalars) <= kMaxScalars; }

  Node* Is(Node* index, int64_t value) {
    if (const std::optional<absl::int128> known = IntegerOf(index))
      return graph_.Integer(ElementType::kPred, *known == value ? 1 : 0);
    return graph_.Compare("Equal", index, graph_.Integer(index->shape.type, value));
  }

  // Calls `visit` with each place that an element may be at, and whether it is there.
  void ForEachPlace(const Strided& view, int64_t index, Node* start, const Scalars& array,
                    absl::FunctionRef<void(int64_t, Node*)> visit) {
    Spend(IntegerOf(start) ? 0 : std::ssize(array) / view.unit);
    int64_t units = 0;
    for (int64_t place = PlaceOf(index, view); place < array.size(); place += view.unit)
      visit(place, Is(start, units++));
  }

  Node* Element(const Node& value, const ScalarArrays& operands, int64_t i) {
    const ElementType type = value.shape.type;
    switch (value.op) {
      case Op::kConstant:
        return graph_.Constant(std::make_shared<HostArray>(ElementOf(*value.get<Literal>(), i)));
      case Op::kIota:
        return graph_.Convert(graph_.Integer(ElementType::kS32, i), type);
      case Op::kElementwise: {
        Nodes arguments;
        for (const Scalars& operand : operands) arguments.push_back(operand[i]);
        return graph_.Elementwise(value.get<Function>(), type, arguments);
      }
      case Op::kView: {
        const Strided& view = value.get<Strided>();
        Node* chosen = operands[0][PlaceOf(i, view)];
        if (value.is_static_view()) return chosen;
        ForEachPlace(view, i, operands[1][i], operands[0], [&](int64_t place, Node* is_there) {
          chosen = graph_.Select(is_there, operands[0][place], chosen);
        });
        return chosen;
      }
      default:
        return Moved(value, operands, CoordinatesOf(i, value.shape.dims));
    }
  }

  // Of a padding, rotation or concatenation.
  static Node* Moved(const Node& value, const ScalarArrays& operands, Dims at) {
    size_t part = 0;
    if (value.op == Op::kRotate) {
      const auto [d, shift] = value.get<Rotation>();
      at[d] = (at[d] + shift) % value.shape.dims[d];
    } else if (value.op == Op::kConcatenate) {
      const int64_t d = value.get<int64_t>();
      while (at[d] >= value.operands[part]->shape.dims[d]) at[d] -= value.operands[part++]->shape.dims[d];
    } else {
      const auto& [low, interior] = value.get<Padding>();
      for (size_t d = 0; d < at.size(); ++d) {
        if (at[d] < low[d] || (at[d] - low[d]) % (interior[d] + 1) != 0) return operands[1][0];
        at[d] = (at[d] - low[d]) / (interior[d] + 1);
        if (at[d] >= value.operands[0]->shape.dims[d]) return operands[1][0];
      }
    }
    int64_t place = 0;
    for (size_t d = 0; d < at.size(); ++d) place = place * value.operands[part]->shape.dims[d] + at[d];
    return operands[part][place];
  }

  std::optional<ScalarArrays> Step(const Node& step, const ScalarArrays& operands) {
    for (const Node* result : step.results) {
      if (!Spend(result->elements())) return std::nullopt;
    }
    switch (step.op) {
      case Op::kBarrier:
        return operands;
      case Op::kConditional:
        return Branches(step, operands);
      case Op::kWhile:
        return Trips(step, operands);
      case Op::kDot:
        return Product(step, operands);
      case Op::kReduce:
        return Reduction(step, operands);
      case Op::kUpdate:
        return Updated(step, operands);
      default:
        return std::nullopt;
    }
  }

  // No operation can fault, so all the branches are computed.
  std::optional<ScalarArrays> Branches(const Node& step, const ScalarArrays& operands) {
    const ScalarArrays arguments(operands.begin() + 1, operands.end());
    Node* index = operands[0][0];
    std::optional<ScalarArrays> chosen = Run(*step.graphs.back(), arguments);
    for (int64_t branch = 0; chosen && branch + 1 < step.graphs.size(); ++branch) {
      const std::optional<ScalarArrays> given = Run(*step.graphs[branch], arguments);
      if (!given) return std::nullopt;
      Node* is_taken = index->shape.type == ElementType::kPred ? index : Is(index, branch);
      for (size_t r = 0; r < given->size(); ++r) {
        Scalars& array = (*chosen)[r];
        for (size_t i = 0; i < array.size(); ++i) array[i] = graph_.Select(is_taken, (*given)[r][i], array[i]);
      }
    }
    return chosen;
  }

  std::optional<ScalarArrays> Trips(const Node& step, const ScalarArrays& operands) {
    for (std::optional<ScalarArrays> state = operands; state; state = Run(*step.graphs[1], *state)) {
      const std::optional<ScalarArrays> test = Run(*step.graphs[0], *state);
      const std::optional<absl::int128> goes_on = test ? IntegerOf((*test)[0][0]) : std::nullopt;
      if (!goes_on) break;
      if (*goes_on == 0) return state;
    }
    return std::nullopt;
  }

  std::optional<ScalarArrays> Product(const Node& step, const ScalarArrays& operands) {
    const Shape& shape = step.results[0]->shape;
    const ElementType type = AccumulatorType(ProductType(step.operands[0]->shape.type, shape.type));
    const int64_t terms = step.operands[0]->shape.dims[2];
    Scalars sums;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      if (!Spend(terms)) return std::nullopt;
      const Dims at = CoordinatesOf(i, shape.dims);
      Node* sum = graph_.Number(type, 0);
      for (int64_t k = 0; k < terms; ++k) {
        Node* a = graph_.Convert(operands[0][(at[0] * shape.dims[1] + at[1]) * terms + k], type);
        Node* b = graph_.Convert(operands[1][(at[0] * terms + k) * shape.dims[2] + at[2]], type);
        sum = graph_.Call("Add", {sum, graph_.Call("Multiply", {a, b})});
      }
      sums.push_back(graph_.Convert(sum, shape.type));
    }
    return ScalarArrays{sums};
  }

  std::optional<ScalarArrays> Reduction(const Node& step, const ScalarArrays& operands) {
    const size_t count = step.results.size();
    const Dims& dims = step.operands[0]->shape.dims;
    const Dims kept = Others(std::ssize(dims), step.get<Reduce>().dimensions);
    Strided rows{dims, Dims(dims.size())};
    for (size_t d = 0; d < kept.size(); ++d) rows.strides[kept[d]] = DenseStrides(Pick(dims, kept))[d];
    ScalarArrays totals;
    for (size_t r = 0; r < count; ++r) totals.emplace_back(step.results[r]->elements(), operands[count + r][0]);
    for (int64_t i = 0; i < operands[0].size(); ++i) {
      if (!Spend(std::ssize(step.graphs[0]->nodes))) return std::nullopt;
      const int64_t row = PlaceOf(i, rows);
      Nodes arguments;
      for (size_t r = 0; r < 2 * count; ++r) arguments.push_back(r < count ? totals[r][row] : operands[r - count][i]);
      const Nodes combined = graph_.Map(*step.graphs[0], arguments);
      for (size_t r = 0; r < count; ++r) totals[r][row] = combined[r];
    }
    return totals;
  }

  std::optional<ScalarArrays> Updated(const Node& step, const ScalarArrays& operands) {
    if (step.results.size() != 1) return std::nullopt;
    Scalars target = operands[0];
    for (int64_t i = 0; i < operands[1].size(); ++i) {
      if (!Spend(step.graphs.empty() ? 1 : std::ssize(step.graphs[0]->nodes))) return std::nullopt;
      ForEachPlace(step.get<Scatter>().places, i, operands[2][i], target, [&](int64_t place, Node* is_there) {
        Node* next = operands[1][i];
        if (!step.graphs.empty() && IntegerOf(is_there) != 0)
          next = graph_.Map(*step.graphs[0], {target[place], next})[0];
        target[place] = graph_.Select(is_there, next, target[place]);
      });
    }
    return ScalarArrays{target};
  }

  GraphBuilder& graph_;
  int64_t spent_ = 0;
};

}  // namespace

GraphPtr Scalarize(const Graph& function) {
  GraphBuilder graph;
  ScalarArrays arguments;
  for (Node* parameter : ParametersLike(function, graph)) arguments.push_back({parameter});
  const std::optional<ScalarArrays> arrays = Scalarizer(graph).Run(function, arguments);
  if (!arrays) return nullptr;
  Nodes results;
  for (const Scalars& array : *arrays) results.push_back(array[0]);
  return graph.Finish(results);
}

}  // namespace thunkrt::hlo
