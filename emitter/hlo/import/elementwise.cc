// Operations on each element by itself. kernels/math.cuh and kernels/complex.cuh have their functions.
#include <algorithm>

#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

enum Kinds : uint8_t { kPreds = 1, kIntegers = 2, kFloats = 4, kComplexes = 8 };
constexpr int kBits = kPreds | kIntegers;
constexpr int kInexact = kFloats | kComplexes;
constexpr int kNumbers = kIntegers | kInexact;
constexpr int kAll = kPreds | kNumbers;

int KindOf(ElementType type) {
  return IsInteger(type) ? kIntegers : IsFloat(type) ? kFloats : IsComplex(type) ? kComplexes : kPreds;
}

constexpr ElementType Same(ElementType type) { return type; }
constexpr ElementType Pred(ElementType) { return ElementType::kPred; }
constexpr ElementType Paired(ElementType type) {
  return type == ElementType::kF64 ? ElementType::kC128 : ElementType::kC64;
}

struct Row {
  std::string_view opcode;
  std::string_view function;
  // All have one shape and type.
  int operands;
  int kinds;
  // An addition costs 1.
  int cost = 1;
  // Its type, given the operands'.
  ElementType (*result)(ElementType) = Same;
};

constexpr Row kRows[] = {
    {"abs", "Abs", 1, kNumbers, 1, RealType},
    {"acos", "Acos", 1, kInexact, 12},
    {"acosh", "Acosh", 1, kInexact, 12},
    {"add", "Add", 2, kAll},
    {"and", "And", 2, kBits},
    {"asin", "Asin", 1, kInexact, 12},
    {"asinh", "Asinh", 1, kInexact, 12},
    {"atan2", "Atan2", 2, kInexact, 12},
    {"atanh", "Atanh", 1, kInexact, 12},
    {"cbrt", "Cbrt", 1, kFloats, 12},
    {"ceil", "Ceil", 1, kFloats},
    {"complex", "MakeComplex", 2, kFloats, 0, Paired},
    {"cosh", "Cosh", 1, kInexact, 12},
    {"cosine", "Cos", 1, kInexact, 12},
    {"count-leading-zeros", "CountLeadingZeros", 1, kIntegers},
    {"divide", "Divide", 2, kNumbers, 6},
    {"erf", "Erf", 1, kFloats, 12},
    {"exp2", "Exp2", 1, kInexact, 6},
    {"exponential", "Exp", 1, kInexact, 8},
    {"exponential-minus-one", "Expm1", 1, kInexact, 12},
    {"floor", "Floor", 1, kFloats},
    {"fma", "Fma", 3, kFloats},
    {"imag", "Imag", 1, kInexact, 0, RealType},
    {"is-finite", "IsFinite", 1, kFloats, 1, Pred},
    {"log", "Log", 1, kInexact, 12},
    {"log-plus-one", "Log1p", 1, kInexact, 12},
    {"log2", "Log2", 1, kInexact, 12},
    {"logistic", "Logistic", 1, kInexact, 12},
    {"maximum", "Maximum", 2, kAll},
    {"minimum", "Minimum", 2, kAll},
    {"mulhi", "MultiplyHigh", 2, kIntegers},
    {"multiply", "Multiply", 2, kAll},
    {"negate", "Negate", 1, kNumbers},
    {"not", "Not", 1, kBits},
    {"or", "Or", 2, kBits},
    {"popcnt", "PopulationCount", 1, kIntegers},
    {"power", "Power", 2, kNumbers, 24},
    {"real", "Real", 1, kInexact, 0, RealType},
    {"remainder", "Remainder", 2, kIntegers | kFloats, 8},
    {"round-nearest-afz", "RoundAway", 1, kFloats},
    {"round-nearest-even", "RoundEven", 1, kFloats},
    {"rsqrt", "Rsqrt", 1, kInexact, 6},
    {"shift-left", "ShiftLeft", 2, kIntegers},
    {"shift-right-arithmetic", "ShiftRightArithmetic", 2, kIntegers},
    {"shift-right-logical", "ShiftRightLogical", 2, kIntegers},
    {"sign", "Sign", 1, kNumbers},
    {"sine", "Sin", 1, kInexact, 12},
    {"sinh", "Sinh", 1, kInexact, 12},
    {"sqrt", "Sqrt", 1, kInexact, 6},
    {"subtract", "Subtract", 2, kNumbers},
    {"tan", "Tan", 1, kInexact, 12},
    {"tanh", "Tanh", 1, kInexact, 12},
    {"xor", "Xor", 2, kBits},
};

absl::Status CheckAlike(const Node* a, const Node* b) {
  return a->shape == b->shape ? absl::OkStatus() : Invalid("its operands differ: ", a->shape, " and ", b->shape);
}

// Of as many bits as `type`, which is not complex.
ElementType UnsignedLike(ElementType type) {
  return std::ranges::find_if(kElementTypes,
                              [&](const ElementTypeInfo& row) {
                                return row.kind == ElementKind::kUnsigned && row.bits == BitWidth(type);
                              })
      ->type;
}

// Each element becomes `parts` along a new last dimension, the least significant first.
Node* SplitBits(GraphBuilder& graph, Node* x, ElementType type, int64_t parts) {
  const Dims dims = Join({x->shape.dims, {parts}});
  const ElementType wide = UnsignedLike(x->shape.type);
  Node* whole = graph.Broadcast(graph.Bitcast(x, wide), dims, Others(x->shape.rank(), {}));
  Node* shift =
      graph.Call("Multiply", {graph.Iota({wide, dims}, x->shape.rank()), graph.Integer(wide, BitWidth(type))});
  return graph.Bitcast(graph.Convert(graph.Call("ShiftRightLogical", {whole, shift}), UnsignedLike(type)), type);
}

Node* JoinBits(GraphBuilder& graph, Node* x, const Shape& shape) {
  const ElementType type = x->shape.type;
  const ElementType wide = UnsignedLike(shape.type);
  Node* sum = graph.Integer(wide, 0);
  for (int64_t i = 0; i < x->shape.dims.back(); ++i) {
    Node* part = graph.Bitcast(graph.Reshape(graph.Slice(x, shape.rank(), i, 1), shape.dims), UnsignedLike(type));
    sum = graph.Call(
        "Add", {sum, graph.Call("ShiftLeft", {graph.Convert(part, wide), graph.Integer(wide, BitWidth(type) * i)})});
  }
  return graph.Bitcast(sum, shape.type);
}

}  // namespace

bool IsElementwise(std::string_view opcode) { return std::ranges::count(kRows, opcode, &Row::opcode) > 0; }

Imported ImportElementwise(Site& site) {
  const Row* row = std::ranges::find(kRows, site.instruction.opcode, &Row::opcode);

  REQUIRE(site.operands.size() == row->operands, "it takes ", row->operands, " arrays");
  for (const Node* operand : site.operands) THUNKRT_RETURN_IF_ERROR(CheckAlike(site.operands[0], operand));
  const ElementType type = site.operands[0]->shape.type;
  REQUIRE((KindOf(type) & row->kinds) != 0 && (row->result != Paired || !IsNarrowFloat(type)), "it is not defined for ",
          type);
  return Nodes{site.graph.Elementwise({std::string(row->function), row->cost}, row->result(type), site.operands)};
}

Imported ImportCompare(Site& site) {
  constexpr std::string_view kFunctions[] = {"Equal", "NotEqual", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"};
  const int direction = site.attributes.Choice("direction", {"EQ", "NE", "LT", "LE", "GT", "GE"});

  Nodes sides = site.operands;
  THUNKRT_RETURN_IF_ERROR(CheckAlike(sides[0], sides[1]));
  const ElementType type = sides[0]->shape.type;
  const std::string_view natural = IsFloat(RealType(type)) ? "FLOAT" : IsSigned(type) ? "SIGNED" : "UNSIGNED";
  const bool total = site.attributes.Choice("type", {"TOTALORDER", natural}, 1) == 0 ||
                     site.attributes.Choice("order", {"TOTAL", "PARTIAL"}, 1) == 0;
  for (Node*& side : sides) {
    if (!total || !IsFloat(type)) break;
    side = site.graph.TotalOrder(side);
  }
  return Nodes{site.graph.Compare(kFunctions[direction], sides[0], sides[1])};
}

Imported ImportSelect(Site& site) {
  const Shape& condition = site.operands[0]->shape;
  THUNKRT_RETURN_IF_ERROR(CheckAlike(site.operands[1], site.operands[2]));
  REQUIRE(
      condition.type == ElementType::kPred && (condition.rank() == 0 || condition.dims == site.operands[1]->shape.dims),
      "it cannot choose elements of ", site.operands[1]->shape, " by ", condition);
  return Nodes{site.graph.Select(site.operands[0], site.operands[1], site.operands[2])};
}

Imported ImportClamp(Site& site) {
  Node* x = site.operands[1];
  for (const Node* bound : site.operands) {
    if (bound->shape != Shape{x->shape.type}) THUNKRT_RETURN_IF_ERROR(CheckAlike(bound, x));
  }
  return Nodes{site.graph.Call("Minimum", {site.graph.Call("Maximum", {x, site.operands[0]}), site.operands[2]})};
}

Imported ImportConvert(Site& site) { return Nodes{site.graph.Convert(site.operands[0], site.shape().type)}; }

Imported ImportBitcastConvert(Site& site) {
  Node* x = site.operands[0];
  const Shape& shape = site.shape();
  const int64_t from = BitWidth(x->shape.type);
  const int64_t to = BitWidth(shape.type);
  const int kinds = KindOf(shape.type) | KindOf(x->shape.type);
  REQUIRE(shape.type == x->shape.type || (kinds & (kComplexes | kPreds)) == 0, "it takes integers and floats");
  if (from == to) return Nodes{site.graph.Bitcast(x, shape.type)};
  if (from > to) return Nodes{SplitBits(site.graph, x, shape.type, from / to)};
  REQUIRE(x->shape.dims == Join({shape.dims, {to / from}}), x->shape, " does not hold the bits of ", shape);
  return Nodes{JoinBits(site.graph, x, shape)};
}

Imported ImportReducePrecision(Site& site) {
  const int64_t exponent = site.attributes.Integer("exponent_bits");
  const int64_t mantissa = site.attributes.Integer("mantissa_bits");
  REQUIRE(IsFloat(site.operands[0]->shape.type), "it takes floats");
  REQUIRE(exponent >= 1 && mantissa >= 0, "it needs at least 1 exponent bit and 0 mantissa bits");
  const ElementType type = site.operands[0]->shape.type;
  // The device function works on IEEE encodings, so other types go through f32. An exponent that is no narrower than
  // the type's own must leave the range alone there too.
  const ElementType ieee = HasInfinity(type) ? type : ElementType::kF32;
  const Function function{
      "ReducePrecision",
      1,
      {exponent < InfoOf(type).exponent_bits ? exponent : InfoOf(ieee).exponent_bits, std::min<int64_t>(mantissa, 64)}};
  Node* reduced = site.graph.Elementwise(function, ieee, {site.graph.Convert(site.operands[0], ieee)});
  return Nodes{site.graph.Convert(reduced, type)};
}

Imported ImportMap(Site& site) {
  std::vector<ElementType> types;
  for (const Node* operand : site.operands) {
    THUNKRT_RETURN_IF_ERROR(site.Expect(operand->shape.dims));
    types.push_back(operand->shape.type);
  }
  THUNKRT_ASSIGN_OR_RETURN(const GraphPtr function, site.ScalarFunction("to_apply", types, {site.shape().type}));
  Node* result = site.graph.Map(*function, site.operands)[0];
  return Nodes{result->shape == site.shape() ? result : site.graph.Broadcast(result, site.shape().dims)};
}

}  // namespace thunkrt::hlo
