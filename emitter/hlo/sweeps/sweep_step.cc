#include "emitter/hlo/sweeps/sweep_step.h"

#include <algorithm>

#include "base/math.h"

namespace thunkrt::hlo {
namespace {

SweepWork::Line LineOf(const Mapped& lines) { return {lines.array->shape.type, lines.map.dims()[2]}; }

// Rows and columns that are numbered, as for a causal mask, are quicker to compute than to load.
Sweep::Argument RoleOf(const Mapped& element, int axis) {
  if (element.array->op == Op::kIota || (element.map.Uses(1) && element.map.Uses(2))) return Sweep::Argument::kOfPair;
  return element.map.Uses(OtherAxis(axis)) ? Sweep::Argument::kOfColumn : Sweep::Argument::kOfRow;
}

}  // namespace

std::optional<SweepStep> SweepStep::Plan(TileFunction& function, SweepRequest given, const Target& target) {
  SweepStep step(function, std::move(given));
  const SweepRequest& request = step.request;
  const int axis = request.axis;
  Sweep& sweep = step.sweep_;
  sweep = {.batch = request.dims[0],
           .rows = request.dims[axis],
           .columns = request.dims[OtherAxis(axis)],
           .allow_tf32 = request.allow_tf32};
  SweepWork work{.rows = sweep.rows};
  int64_t column_fields = 0, widest_field = 4;
  for (Node* parameter : function.ParametersOf(request.terms)) {
    const TileFunction::Input& input = *function.InputOf(parameter);
    if (input.is_product()) {
      step.products_.push_back(parameter);
      step.lines_.insert(step.lines_.end(), {input.LinesAlong(axis), input.LinesAlong(OtherAxis(axis))});
      work.products.push_back(LineOf(input.lines[0]));
    } else if (RoleOf(input.element, axis) == Sweep::Argument::kOfColumn) {
      // It may be joined by its reciprocal.
      column_fields += 2;
      widest_field = std::max(widest_field, ByteSize(parameter->shape.type));
    }
  }
  work.column_bytes = std::max<int64_t>(column_fields * widest_field, 1);
  sweep.products = std::ssize(step.products_);
  if (sweep.products < 1 || sweep.products > 2) return std::nullopt;
  for (const SweepRequest::Sum& sum : request.sums) {
    sweep.sums.push_back({sum.kind});
    if (sum.kind != Sweep::Sum::Kind::kMatrix) continue;
    const Mapped matrix = sum.matrix.Deepest();
    work.sums.push_back(LineOf(matrix));
    int64_t number = 1;
    while (number < 2 * sweep.products && step.lines_[number] != matrix) number += 2;
    if (number > 2 * sweep.products) {
      number = std::ssize(step.lines_);
      step.lines_.push_back(matrix);
      work.other_matrices.push_back(LineOf(matrix));
    }
    sweep.sums.back().matrix = number;
  }
  const std::optional<SweepPlan> plan = PlanSweep(work, target.shared_bytes);
  if (!plan) return std::nullopt;
  sweep.plan = *plan;
  if (std::ranges::count(sweep.sums, Sweep::Sum::Kind::kEach, &Sweep::Sum::kind) == 0)
    sweep.parts = plan->Parts(sweep.batch, sweep.rows, sweep.columns, target.multiprocessors);
  return step;
}

Nodes SweepStep::Arrays() const {
  Nodes arrays;
  for (const Mapped& lines : lines_) arrays.push_back(lines.array);
  for (const Node* parameter : function_.ParametersOf(request.terms)) {
    if (Node* array = function_.InputOf(parameter)->element.array) arrays.push_back(array);
  }
  return arrays;
}

bool SweepStep::is_exact() const { return lines_[0].array->shape.type == ElementType::kF32 && !request.allow_tf32; }

// They are read where they lie if each line is one run of elements, and otherwise from a copy.
Node* SweepStep::AddLines(const Mapped& lines, GraphBuilder& graph) {
  const Dims dims = lines.map.dims();
  const bool are_runs = lines.map.axes[2] == IndexMap::Axis{{dims[2], 1}};
  sweep_.lines.push_back({(are_runs ? lines.map : IndexMap::Dense(dims)).Lines(1).AsView(), dims[2]});
  return are_runs ? lines.array : lines.Value(graph);
}

// As s32[batch, cells of rows, cells of columns].
Node* SweepStep::FindContents(GraphBuilder& graph) {
  const Dims& dims = request.dims;
  Node* cells = nullptr;
  if (request.softmax != Sweep::Softmax::kNone) {
    hiding_ = Hiding::Of(function_, request.terms[0]);
    cells = hiding_ ? hiding_->Cells(function_, dims, graph) : nullptr;
    if (cells) sweep_.live_score = hiding_->score / 2;
  } else if (std::ranges::count(sweep_.sums, Sweep::Sum::Kind::kEach, &Sweep::Sum::kind) == 0) {
    ForEachScalar(request.terms, [&](Node* exp) {
      for (const int axis : {1, 2}) {
        if (cells || !exp->Calls("Exp") || !VanishWith(request.terms, exp)) return;
        const Exponential exponential(function_, exp, axis);
        if (exponential.shifts.empty()) continue;
        hiding_ = Hiding::Of(function_, exponential.score);
        cells = hiding_ ? hiding_->Cells(function_, dims, graph) : nullptr;
        if (cells) cells = KeepWeightyRows(cells, *hiding_, exponential, function_, axis, dims, graph);
      }
    });
  }
  if (cells) return graph.Transpose(cells, {0, request.axis, OtherAxis(request.axis)});
  hiding_.reset();
  return graph.Broadcast(
      graph.Integer(ElementType::kS32, Sweep::kHasVisible),
      {sweep_.batch, CeilDiv(sweep_.rows, Sweep::kCellSide), CeilDiv(sweep_.columns, Sweep::kCellSide)});
}

// Beside products that are rounded to 11 bits or fewer, an exponential and a quotient may be off in their last bits.
Node* SweepStep::Cheaper(Node* scalar, const Nodes& operands, GraphBuilder& graph) {
  constexpr ElementType kF32 = ElementType::kF32;
  GraphBuilder& scalars = function_.scalars;
  const ElementType type = scalar->shape.type;
  if (is_exact() || !FitsTiles(type)) return nullptr;
  if (scalar->Calls("Exp")) return scalars.Elementwise({"FastExp", 2}, type, operands);
  if (!scalar->Calls("Divide")) return nullptr;
  const Node* divisor = operands[1];
  Node* inverse = nullptr;
  if (divisor->op == Op::kConstant) {
    inverse = scalars.Number(kF32, 1 / divisor->get<Literal>()->Get(0).real());
  } else if (function_.IsOnlyAlong(divisor, 1) || function_.IsOnlyAlong(divisor, 2)) {
    const auto& [array, map] = function_.InputOf(divisor)->element;
    inverse = function_.ElementOf(
        {graph.Elementwise({"Divide", 6}, kF32, {graph.Number(kF32, 1), graph.Convert(array, kF32)}), map});
  }
  return inverse ? scalars.Convert(scalars.Call("Multiply", {scalars.Convert(operands[0], kF32), inverse}), type)
                 : nullptr;
}

// Adds an operand for each of its parameters that is an array's element.
GraphPtr SweepStep::MakeFunction(Nodes& operands, GraphBuilder& graph) {
  Nodes wanted;
  for (Node* term : request.terms) {
    // A sum rounds its terms itself.
    const bool is_rounded = request.softmax == Sweep::Softmax::kNone &&
                            request.sums[wanted.size()].kind == Sweep::Sum::Kind::kMatrix && term->Calls("Convert") &&
                            term->operands[0]->shape.type == ElementType::kF32;
    wanted.push_back(is_rounded ? term->operands[0] : term);
  }
  wanted.resize(2, function_.scalars.Number(ElementType::kF32, 0));
  if (hiding_) {
    for (const auto& condition : hiding_->conditions) wanted.push_back(condition.first);
  }
  wanted = Rebuild(wanted, function_.scalars,
                   [&](Node* scalar, const Nodes& given) { return Cheaper(scalar, given, graph); });

  GraphBuilder function;
  Node* is_clear = function.Parameter({ElementType::kPred});
  sweep_.arguments = {Sweep::Argument::kIsClear};
  const auto copy = [&](Node* scalar, const Nodes& given) -> Node* {
    const TileFunction::Input* input = function_.InputOf(scalar);
    if (input == nullptr) {
      return scalar->op == Op::kElementwise ? function.Elementwise(scalar->get<Function>(), scalar->shape.type, given)
                                            : function.Constant(scalar->get<Literal>());
    }
    if (input->is_product()) {
      sweep_.arguments.push_back(scalar == products_[0] ? Sweep::Argument::kFirstProduct
                                                        : Sweep::Argument::kSecondProduct);
      return function.Parameter(scalar->shape);
    }
    const Sweep::Argument role = sweep_.arguments.emplace_back(RoleOf(input->element, request.axis));
    const IndexMap map = input->element.map.Facing(request.axis);
    operands.push_back((role == Sweep::Argument::kOfPair ? map : map.Lines(role == Sweep::Argument::kOfRow ? 1 : 2))
                           .Of(graph, input->element.array));
    return function.Parameter(scalar->shape);
  };
  const Nodes terms = Rebuild({wanted[0], wanted[1]}, function, [&](Node* scalar, const Nodes& given) {
    Node* made = copy(scalar, given);
    const size_t condition = std::find(wanted.begin() + 2, wanted.end(), scalar) - (wanted.begin() + 2);
    if (condition + 2 == wanted.size()) return made;
    return function.Select(is_clear, function.Integer(ElementType::kPred, hiding_->conditions[condition].second), made);
  });
  return function.Finish(
      {function.Convert(terms[0], ElementType::kF32), function.Convert(terms[1], ElementType::kF32)});
}

Nodes SweepStep::Add(GraphBuilder& graph) {
  sweep_.softmax = request.softmax;
  Nodes operands;
  for (const Mapped& lines : lines_) operands.push_back(AddLines(lines, graph));
  Node* contents = FindContents(graph);
  const GraphPtr function = MakeFunction(operands, graph);
  operands.push_back(contents);
  std::vector<Shape> shapes;
  for (size_t i = 0; i < request.sums.size(); ++i) {
    const SweepRequest::Sum& sum = request.sums[i];
    const Dims by_parts = Join({{sweep_.parts}, sum.places.dims()});
    sweep_.sums[i].places = sweep_.parts > 1 ? Strided{by_parts, DenseStrides(by_parts)} : sum.places.AsView();
    shapes.push_back(sweep_.parts > 1 ? Shape{ElementType::kF32, by_parts} : sum.shape);
  }
  if (request.softmax != Sweep::Softmax::kNone)
    shapes.resize(shapes.size() + 2, {ElementType::kF32, {sweep_.parts, sweep_.batch, sweep_.rows, 1}});
  return graph.Step({.op = Op::kSweep, .operands = operands, .attributes = sweep_, .graphs = {function}}, shapes);
}

}  // namespace thunkrt::hlo
