#include "emitter/hlo/kernel_form/stages/group_builder.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "base/math.h"
#include "emitter/hlo/graph/combiners.h"

namespace thunkrt::hlo::form {

bool GroupBuilder::AllSources(const Node* value, absl::FunctionRef<bool(const Node*)> test) const {
  absl::flat_hash_set<const Node*> seen = {value};
  for (std::vector<const Node*> pending = {value}; !pending.empty();) {
    const Node* next = pending.back();
    pending.pop_back();
    if (!Computes(next) || next->op == Op::kResult) {
      if (!test(next)) return false;
      continue;
    }
    std::ranges::copy_if(next->operands, std::back_inserter(pending),
                         [&](const Node* x) { return seen.insert(x).second; });
  }
  return true;
}

bool GroupBuilder::IsReadOnly(const Node* value) const {
  return AllSources(value, [&](const Node* x) { return !Computes(x) && BufferOf(x).is_read_only(); });
}

Expr GroupBuilder::Element(const Node* value, const Index& index) {
  if (const auto bound = bound_.find(value); bound != bound_.end()) return bound->second;
  const Index at = value->elements() == 1 ? Index{} : space().Rejoined(index);
  return Once(value, at, [&] { return Computes(value) ? Compute(*value, at) : LoadElement(value, at); });
}

Exprs GroupBuilder::Elements(absl::Span<Node* const> values, const Index& index) {
  Exprs elements;
  for (const Node* value : values) elements.push_back(Element(value, index));
  return elements;
}

Expr GroupBuilder::LoadElement(const Node* value, const Index& index) {
  const ElementType type = value->shape.type;
  if (value->op == Op::kConstant && index.terms.empty() && !IsPacked(type)) {
    auto element = std::make_shared<HostArray>(Shape{type});
    value->get<Literal>()->bytes().copy(element->as<char>().data(), ByteSize(type), index.constant * ByteSize(type));
    return Constant(std::move(element));
  }
  const auto runs_for = [&](int run) {
    return std::ranges::any_of(index.terms, [&](const Index::Term& term) { return std::abs(term.second) == run; });
  };
  // A byte may hold two of the thread's elements.
  const int run = ByteSize(type) == 1 && width_ >= 8 && runs_for(width_ / 2) ? width_ / 2 : width_;
  const int width = std::min<int>(run, 16 / static_cast<int>(ByteSize(type)));
  if (width > 1 && index.StepsBy(width) && runs_for(run) && CanPack(BufferOf(value), width)) {
    const int64_t lane = (index.constant % width + width) % width;
    const Index first = index + -lane;
    if (value->elements() % width == 0 || space().Max(first) + width <= value->elements()) {
      Expr element = Lane(Once(&value->shape, first, [&] { return Load(BufferOf(value), first, width); }), lane);
      // In memory a pred is any byte.
      return type == ElementType::kPred ? Define(type, std::move(element)) : element;
    }
  }
  ++loads_;
  return Load(BufferOf(value), index);
}

void GroupBuilder::LoadAhead(absl::Span<Node* const> values, const Index& index) {
  if (target_.is_host || is_serial()) return;
  for (const Node* value : values) {
    if (value->op == Op::kUpdate) {
      LoadAhead(FusedOperands(*value), index);
    } else if (!Computes(value) || (value->op != Op::kElementwise && value->op != Op::kView)) {
      Element(value, index);
    } else {
      const Index at = value->elements() == 1 ? Index{} : space().Rejoined(index);
      Once(&value->operands, at, [&] {
        if (value->op == Op::kElementwise) {
          has_slow_path_ |= !IsInteger(value->shape.type) && (value->Calls("Divide") || value->Calls("Sqrt"));
          LoadAhead(value->operands, at);
        } else {
          LoadAhead({value->operands[0]}, PositionIn(*value, at));
        }
        return Expr();
      });
    }
  }
}

// A division or a root branches to its rare cases. The compiler moves each load down to its first use, and would so
// wait for memory once more after each such branch.
void GroupBuilder::FinishLoadingAhead(int loads_before) {
  if (std::exchange(has_slow_path_, false) && width_ == 1 && loads_ > loads_before + 1) Add({Statement::LoadFence{}});
}

Index GroupBuilder::PositionIn(const Node& view, const Index& index) {
  const Node* start = view.is_static_view() ? nullptr : view.operands[1];
  return Position(view.get<Strided>(), index, start, view.operands[0]->elements());
}

Index GroupBuilder::Position(const Strided& view, const Index& index, const Node* start, int64_t array_elements) {
  Index position = space().Strided(index, view.dims, view.strides) + view.offset;
  if (start == nullptr) return position;
  // An index needs a variable's name. Neighbours often share their start, and must then share the variable too.
  Expr units = Element(start, index);
  const auto define = [&] { return Define(start->shape.type, units); };
  if (units.kind == Expr::Kind::kLane || units.kind == Expr::Kind::kField) {
    units = Once(this, space().Named(units.operands[0].name, 2) + units.constants[0], define);
  } else if (units.kind != Expr::Kind::kVariable) {
    units = define();
  }
  return position + space().Named(units.name, (array_elements - 1) / view.unit + 1) * view.unit;
}

Expr GroupBuilder::Compute(const Node& value, const Index& index) {
  switch (value.op) {
    case Op::kConstant:
      return Constant(value.get<Literal>());
    case Op::kIota:
      return Define(value.shape.type, Convert(value.shape.type, ValueOf(index)));
    case Op::kView:
      return Element(value.operands[0], PositionIn(value, index));
    case Op::kPad:
      return Pad(value, index);
    case Op::kRotate:
      return Rotate(value, index);
    case Op::kConcatenate:
      return Concatenate(value, index);
    default:
      return Elementwise(value, Elements(value.operands, index));
  }
}

Expr GroupBuilder::Elementwise(const Node& value, Exprs operands) {
  if (value.Calls("Divide") && value.shape.type == ElementType::kF32 && team_ && team_->has_slices &&
      operands[1].literal) {
    int exponent = 0;
    const double mantissa = std::abs(std::frexp(operands[1].literal->Get(0).real(), &exponent));
    // The compiler multiplies for a power of two, and the method does not hold for a mantissa of all ones.
    if (mantissa > 0.5 && mantissa < 1 - 0x1p-24 && std::abs(exponent) < 20)
      return Define(value.shape.type, Call("DivideByConstant", {}, std::move(operands)));
  }
  return Define(value.shape.type, Call(value.get<Function>(), value.shape.type, std::move(operands)));
}

Exprs GroupBuilder::Apply(const Graph& function, const Exprs& arguments) {
  Exprs values(function.nodes.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[function.parameters[i]->id] = arguments[i];
  const auto values_of = [&](const Nodes& nodes) {
    Exprs found;
    for (const Node* node : nodes) found.push_back(values[node->id]);
    return found;
  };
  for (const auto& node : function.nodes) {
    if (node->op == Op::kConstant) values[node->id] = Constant(node->get<Literal>());
    if (node->op == Op::kView) values[node->id] = values[node->operands[0]->id];
    if (node->op == Op::kElementwise) values[node->id] = Elementwise(*node, values_of(node->operands));
  }
  return values_of(function.results);
}

ItemFunction GroupBuilder::DefineItem(const Node& step) {
  const bool compares = step.op == Op::kSortPass;
  const int64_t count = std::ssize(step.results);
  Type type{.is_record = true};
  Exprs arguments(2 * count);
  for (int64_t i = 0; i < count; ++i) {
    type.fields.push_back(step.results[i]->shape.type);
    arguments[compares ? 2 * i : i] = Field(Variable("a"), i);
    arguments[compares ? 2 * i + 1 : count + i] = Field(Variable("b"), i);
  }
  return {type, Lambda(NewName(compares ? "less" : "combine"), {{"a", type}, {"b", type}}, [&] {
            Exprs results = Apply(*step.graphs[0], arguments);
            return compares ? results[0] : Record(type, std::move(results));
          })};
}

std::optional<Expr> GroupBuilder::AddProduct(const Node& step, const Index& index, Expr total) {
  if (!team_ || !team_->has_slices || !IsFloat(step.results[0]->shape.type) || MonoidOf(*step.graphs[0]) != "Add")
    return std::nullopt;
  const Node* term = step.operands[0];
  Index at = index;
  for (; term->is_static_view() && Computes(term); term = term->operands[0])
    at = PositionIn(*term, space().Rejoined(at));
  if (!term->is_virtual || !term->Calls("Multiply")) return std::nullopt;
  Exprs operands = Elements(term->operands, at);
  operands.push_back(std::move(total));
  return Call("Fma", {}, std::move(operands));
}

Index GroupBuilder::OneThreadEach(int64_t count) {
  // Smaller blocks spread a small launch over more multiprocessors.
  const int64_t alone = std::min(RoundUp(count, kWarpSize), int64_t{count <= (1 << 16) ? 128 : 256});
  return form::OneThreadEach(*this, count, team_ ? team_->threads : alone);
}

void GroupBuilder::AddWork(int64_t work) { kernel().work = SaturatingAdd(kernel().work, work); }

// Reads a nearby element even where padding is wanted. With no branch, loads stay wide and are all in flight at once.
Expr GroupBuilder::Pad(const Node& value, const Index& index) {
  const Padding& padding = value.get<Padding>();
  const Dims& from = value.operands[0]->shape.dims;
  const Dims strides = DenseStrides(from);
  const std::vector<Index> coordinates = space().Coordinates(index, value.shape.dims);
  Index position;
  std::optional<Expr> is_inside;
  for (size_t d = 0; d < from.size(); ++d) {
    const Index shifted = coordinates[d] + -padding.low[d];
    const int64_t step = padding.interior[d] + 1;
    const Index source = space().Clamp(space().Div(shifted, step), from[d]);
    if (const Index miss = shifted + source * -step; miss != Index{}) {
      is_inside = is_inside ? Binary(*is_inside, "&&", Compare(miss, "==", 0)) : Compare(miss, "==", 0);
    }
    position = position + source * strides[d];
  }
  Expr inside = Element(value.operands[0], position);
  return is_inside ? Define(value.shape.type, Choose(*is_inside, inside, Element(value.operands[1], {}))) : inside;
}

Expr GroupBuilder::Rotate(const Node& value, const Index& index) {
  const Dims& dims = value.shape.dims;
  const auto [dimension, shift] = value.get<Rotation>();
  std::vector<Index> coordinates = space().Coordinates(index, dims);
  coordinates[dimension] = space().Mod(coordinates[dimension] + shift, dims[dimension]);
  Index position;
  for (size_t d = 0; d < dims.size(); ++d) position = position * dims[d] + coordinates[d];
  return Element(value.operands[0], position);
}

Expr GroupBuilder::Concatenate(const Node& value, const Index& index) {
  const auto dims = absl::MakeSpan(value.shape.dims);
  const int64_t axis = value.get<int64_t>();
  const int64_t inner = Volume(dims.subspan(axis + 1));
  const std::vector<Index> at = space().Coordinates(index, {Volume(dims.first(axis)), dims[axis], inner});
  struct Part {
    const Node* array;
    int64_t start, end;
  };
  std::vector<Part> parts;
  int64_t end = 0;
  for (const Node* array : value.operands) {
    const int64_t start = std::exchange(end, end + array->shape.dims[axis]);
    if (end > space().Min(at[1]) && start <= space().Max(at[1])) parts.push_back({array, start, end});
  }
  const auto element = [&](const Part& part) {
    const int64_t length = part.end - part.start;
    return Element(part.array, (at[0] * length + space().Clamp(at[1] + -part.start, length)) * inner + at[2]);
  };
  if (parts.size() == 1) return element(parts[0]);
  const auto is_in = [&](const Part& part) { return Compare(at[1], "<", part.end); };
  // Two cheap parts are both read, as in Pad().
  if (parts.size() == 2 && fusion()[&value].cost <= 32) {
    const Exprs both = {element(parts[0]), element(parts[1])};
    return Define(value.shape.type, Choose(is_in(parts[0]), both[0], both[1]));
  }
  const std::string result = NewName("part");
  Add({Statement::Define{.name = result, .type = Scalar(value.shape.type), .is_mutable = true}});
  OpenIf(is_in(parts[0]));
  for (const Part& part : parts) {
    if (&part != parts.data()) Otherwise(&part != &parts.back() ? std::optional(is_in(part)) : std::nullopt);
    Add({Statement::Assign{result, element(part)}});
  }
  Close();
  return Variable(result);
}

}  // namespace thunkrt::hlo::form
