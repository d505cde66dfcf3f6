// The table of operations, and those that only pass arrays on.
#include <algorithm>

#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

Imported Operands(Site& site) { return site.operands; }
Imported FirstOperand(Site& site) { return *site.tuples[0]; }
Imported Token(Site& site) { return Nodes{site.graph.Zeros(TokenShape())}; }
Imported OnlyDevice(Site& site) { return Nodes{site.graph.Integer(ElementType::kU32, 0)}; }
Imported Optimised(Site& site) { return AlreadyOptimised(absl::StrCat("it has a ", site.instruction.opcode)); }

Imported Constant(Site& site) {
  ASSIGN_OR_RETURN(const Literal literal, site.importer.Constant(site.instruction));
  Node* node = site.graph.Constant(literal);
  return Nodes{node->shape == site.shape() ? node : site.graph.Broadcast(node, site.shape().dims)};
}

Imported GetTupleElement(Site& site) {
  const Type& tuple = site.computation.instructions[site.instruction.operands[0]].type;
  const int64_t index = site.attributes.Integer("index");
  REQUIRE(index >= 0 && index < tuple.elements.size(), "there is no element ", index, " in ", tuple.ToString());
  const auto first = site.tuples[0]->begin() + tuple.elements[index].first_leaf;
  return Nodes(first, first + tuple.elements[index].leaves);
}

Imported GetDimensionSize(Site& site) {
  const Dims dimensions = site.attributes.Dimensions("dimensions", site.operands[0]->shape.rank());
  REQUIRE(dimensions.size() == 1, "it needs one dimension");
  return Nodes{site.graph.Integer(ElementType::kS32, site.operands[0]->shape.dims[dimensions[0]])};
}

enum class Form : uint8_t {
  // Arrays to one array.
  kArray,
  // Arrays to an array or a tuple.
  kArrays,
  kTuples,
};

struct Operation {
  std::string_view opcode;
  ImportFunction* import;
  // A negative number is the least that is allowed, and kAny is any number.
  int operands;
  Form form = Form::kArray;
};
constexpr int kAny = INT32_MIN;

constexpr Operation kOperations[] = {
    {"add-dependency", FirstOperand, 2, Form::kTuples},
    {"after-all", Token, kAny},
    {"bitcast", Optimised, kAny, Form::kTuples},
    {"bitcast-convert", ImportBitcastConvert, 1},
    {"broadcast", ImportBroadcast, 1},
    {"call", ImportCall, kAny, Form::kTuples},
    {"cholesky", ImportCholesky, 1},
    {"clamp", ImportClamp, 3},
    {"compare", ImportCompare, 2},
    {"concatenate", ImportConcatenate, -1},
    {"conditional", ImportConditional, -2, Form::kTuples},
    {"constant", Constant, 0},
    {"convert", ImportConvert, 1},
    {"convolution", ImportConvolution, 2},
    {"copy", Operands, 1, Form::kTuples},
    {"custom-call", ImportCustomCall, kAny, Form::kTuples},
    {"domain", Operands, 1, Form::kTuples},
    {"dot", ImportDot, 2},
    {"dynamic-slice", ImportDynamicSlice, -1},
    {"dynamic-update-slice", ImportDynamicUpdateSlice, -2},
    {"fft", ImportFft, 1},
    {"fusion", Optimised, kAny, Form::kTuples},
    {"gather", ImportGather, 2},
    {"get-dimension-size", GetDimensionSize, 1},
    {"get-tuple-element", GetTupleElement, 1, Form::kTuples},
    {"infeed", ImportInfeed, 1, Form::kArrays},
    {"iota", ImportIota, 0},
    {"map", ImportMap, -1},
    {"opt-barrier", Operands, 1, Form::kTuples},
    {"outfeed", ImportOutfeed, 2, Form::kTuples},
    {"pad", ImportPad, 2},
    {"partition-id", OnlyDevice, 0},
    {"reduce", ImportReduce, -2, Form::kArrays},
    {"reduce-precision", ImportReducePrecision, 1},
    {"reduce-window", ImportReduceWindow, -2, Form::kArrays},
    {"replica-id", OnlyDevice, 0},
    {"reshape", ImportReshape, 1},
    {"reverse", ImportReverse, 1},
    {"rng-bit-generator", ImportRngBitGenerator, 1, Form::kArrays},
    {"scan", ImportScan, -2, Form::kArrays},
    {"scatter", ImportScatter, -3, Form::kArrays},
    {"select", ImportSelect, 3},
    {"select-and-scatter", ImportSelectAndScatter, 3},
    {"slice", ImportSlice, 1},
    {"sort", ImportSort, -1, Form::kArrays},
    {"topk", ImportTopK, 1, Form::kArrays},
    {"transpose", ImportTranspose, 1},
    {"triangular-solve", ImportTriangularSolve, 2},
    {"tuple", Operands, kAny, Form::kTuples},
    {"while", ImportWhile, 1, Form::kTuples},
};

}  // namespace

Imported ImportOperation(Site& site) {
  const Instruction& instruction = site.instruction;
  const Operation* operation = std::ranges::find(kOperations, instruction.opcode, &Operation::opcode);
  if (operation == std::end(kOperations)) return ImportElementwise(site);
  const int64_t given = std::ssize(instruction.operands);
  const int wanted = operation->operands;
  REQUIRE(wanted == kAny || (wanted < 0 ? given >= -wanted : given == wanted), "it has ", given, " operands but takes ",
          wanted < 0 ? "at least " : "", std::abs(wanted));
  const auto is_array = [&](int operand) { return site.computation.instructions[operand].type.array.has_value(); };
  REQUIRE(operation->form == Form::kTuples || std::ranges::all_of(instruction.operands, is_array),
          "its operands must be arrays, not tuples");
  REQUIRE(operation->form != Form::kArray || instruction.type.array, "it must give an array, not a tuple");
  return operation->import(site);
}

}  // namespace thunkrt::hlo
