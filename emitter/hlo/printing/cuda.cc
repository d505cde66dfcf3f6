#include "emitter/hlo/printing/cuda.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "emitter/hlo/printing/literals.h"

namespace thunkrt::hlo {
namespace {

using form::Block;
using form::Expr;
using form::Home;
using form::Statement;

// What a kernel may declare. Past it, homes lie in the launch's dynamic shared memory, where the compiler knows less of
// what may overlap.
constexpr int64_t kMaxStaticSharedBytes = 48 << 10;

// What all the stages of one kernel share.
struct Output {
  template <typename... Pieces>
  void Line(const Pieces&... pieces) {
    absl::StrAppend(&text, std::string(2 * depth, ' '), pieces..., "\n");
  }

  std::string Name(const form::Type& type) {
    if (!type.is_record) return Name(type.fields[0]);
    if (std::ranges::count(records, type) == 0) records.push_back(type);
    return absl::StrCat("Item", std::ranges::find(records, type) - records.begin());
  }
  std::string Name(ElementType type) { return *printed.names.emplace(CType(type)).first; }

  const form::Kernel& kernel;
  PrintedKernel printed;
  // Of each buffer in global memory, and of each that has a home.
  absl::flat_hash_map<BufferRef, std::string> pointers, homes;
  std::vector<form::Type> records;
  std::string text;
  size_t depth = 1;
};

// Prints the statements of the kernel itself or of one stage, each of which has its own index variables.
class BodyPrinter {
 public:
  BodyPrinter(Output& out, const form::Kernel& kernel) : out_(out), kernel_(kernel) {}

  void Print(const Block& block) {
    for (const Statement& statement : block) {
      std::visit([&](const auto& action) { Print(action, statement.blocks); }, statement.action);
    }
  }

 private:
  using Blocks = std::vector<Block>;

  template <typename... Pieces>
  void Open(const Pieces&... pieces) {
    out_.Line(pieces...);
    ++out_.depth;
    declared_.emplace_back();
  }
  void Leave() {
    declared_.pop_back();
    --out_.depth;
  }
  void Close(std::string_view line = "}") {
    Leave();
    out_.Line(line);
  }

  bool IsWide(const Index& index) const {
    int64_t bound = std::abs(index.constant);
    for (const auto& [number, coefficient] : index.terms)
      bound += std::abs(coefficient) * (kernel_.space.variable(number).size - 1);
    return bound > INT32_MAX;
  }

  // Declares a quotient, remainder or clamped variable, unless an open block has.
  std::string NameOf(int number) {
    using Kind = IndexSpace::Variable::Kind;
    const IndexSpace::Variable& variable = kernel_.space.variable(number);
    if (variable.kind == Kind::kNamed) return variable.name;
    for (const auto& scope : declared_) {
      if (const auto found = scope.find(number); found != scope.end()) return found->second;
    }
    const bool is_wide = IsWide(variable.argument) || variable.divisor > INT32_MAX || variable.size > INT32_MAX;
    const std::string argument = Text(variable.argument);
    const std::string as_unsigned = absl::StrCat(is_wide ? "uint64_t(" : "unsigned(", argument, ")");
    const std::string value =
        variable.kind == Kind::kQuotient ? absl::StrCat(as_unsigned, " / ", variable.divisor)
        : variable.kind == Kind::kRemainder
            ? absl::StrCat(as_unsigned, " % ", variable.size)
            : absl::StrCat("Clamp<", is_wide ? "int64_t" : "int", ">(", argument, ", ", variable.size - 1, ")");
    const std::string name = absl::StrCat("i", indices_++);
    out_.Line("const ", CType(form::CounterType(variable.size)), " ", name, " = ", value, ";");
    return declared_.back()[number] = name;
  }

  // In 64 bits if it needs them.
  std::string Text(const Index& index) {
    return index.ToString([&](int number) { return NameOf(number); }, IsWide(index) ? "ll" : "");
  }

  std::string Text(const form::Exprs& list) {
    return absl::StrJoin(list, ", ", [&](std::string* out, const Expr& x) { out->append(Text(x)); });
  }

  std::string Text(const Expr& x) {
    switch (x.kind) {
      case Expr::Kind::kVariable:
        return x.name;
      case Expr::Kind::kLiteral:
        out_.Name(x.literal->shape().type);
        return LiteralOf(*x.literal);
      case Expr::Kind::kIndex:
        return Text(x.index);
      case Expr::Kind::kCall:
        return CallText(x);
      case Expr::Kind::kOperator:
        return OperatorText(x);
      case Expr::Kind::kField:
        return absl::StrCat(Text(x.operands), ".f", x.constants[0]);
      case Expr::Kind::kLane:
        return absl::StrCat(Text(x.operands), ".at[", x.constants[0], "]");
      case Expr::Kind::kRecord:
        return out_.Name(x.type) + "{" + Text(x.operands) + "}";
      case Expr::Kind::kFloats:
        return absl::StrCat("Floats<", x.operands.size(), ">{{", Text(x.operands), "}}");
      case Expr::Kind::kGlobalAddress:
        return out_.pointers.at(x.buffer);
      default:
        return x.buffer ? Array(x.buffer) : Scratch(x.constants[0]);
    }
  }

  std::string CallText(const Expr& call) {
    out_.printed.names.insert(call.name);
    std::vector<std::string> arguments;
    if (!call.type.fields.empty()) arguments.push_back(out_.Name(call.type));
    for (const int64_t constant : call.constants) arguments.push_back(absl::StrCat(constant));
    return absl::StrCat(call.name, arguments.empty() ? "" : "<" + absl::StrJoin(arguments, ", ") + ">", "(",
                        Text(call.operands), ")");
  }

  std::string OperatorText(const Expr& x) {
    const auto binding = [](const Expr& e) {
      if (e.kind != Expr::Kind::kOperator) return 4;
      return e.name == "?" ? 0 : e.name == "||" ? 1 : e.name == "&&" ? 2 : 3;
    };
    std::vector<std::string> sides;
    for (const Expr& side : x.operands) {
      const bool is_bare = binding(side) > binding(x) || (side.name == x.name && binding(x) > 0 && binding(x) < 3);
      sides.push_back(is_bare ? Text(side) : "(" + Text(side) + ")");
    }
    return absl::StrCat(sides[0], " ", x.name, " ", sides[1], sides.size() > 2 ? " : " + sides[2] : "");
  }

  std::string Scratch(int64_t offset) const {
    offset += first_scratch_;
    return offset == 0 ? "scratch" : absl::StrCat("scratch + ", offset);
  }

  std::string Array(BufferRef buffer) const {
    const auto home = out_.homes.find(buffer);
    return home != out_.homes.end() ? home->second : out_.pointers.at(buffer);
  }

  bool IsInMemory(BufferRef buffer) const {
    const Home* home = out_.kernel.HomeOf(buffer);
    return home == nullptr || home->kind == Home::Kind::kShared;
  }

  std::string Element(BufferRef buffer, const Index& index) {
    if (IsInMemory(buffer)) return absl::StrCat(Array(buffer), "[", Text(index), "]");
    const Home& home = *out_.kernel.HomeOf(buffer);
    if (home.kind == Home::Kind::kCounter) return home.counter;
    if (home.kind == Home::Kind::kLocal) return absl::StrCat(Array(buffer), "[", Text(index), "]");
    // The rest of the index says which thread owns the element, and that is this one.
    return absl::StrCat(Array(buffer), "[", kernel_.blocks > 1 ? absl::StrCat("block * ", home.width, " + ") : "",
                        index.constant, "]");
  }

  void Print(const Statement::Define& s, const Blocks&) {
    const std::string value = s.value ? " = " + Text(*s.value) : "";
    out_.Line(s.is_mutable ? "" : "const ", out_.Name(s.type), " ", s.name, value, ";");
  }

  void Print(const Statement::Assign& s, const Blocks&) { out_.Line(s.name, " = ", Text(s.value), ";"); }

  void Print(const Statement::Load& s, const Blocks&) {
    const ElementType type = s.buffer.shape().type;
    if (s.width == 1) return out_.Line("const ", out_.Name(type), " ", s.name, " = ", Element(s.buffer, s.index), ";");
    if (IsInMemory(s.buffer)) {
      return out_.Line("const auto ", s.name, " = LoadPack<", s.width, ">(", Array(s.buffer), ", ", Text(s.index),
                       ");");
    }
    std::vector<std::string> elements(s.width);
    for (int i = 0; i < s.width; ++i) elements[i] = Element(s.buffer, s.index + i);
    out_.Line("const Pack<", StorageType(type), ", ", s.width, "> ", s.name, " = {{", absl::StrJoin(elements, ", "),
              "}};");
  }

  void Print(const Statement::Store& s, const Blocks&) {
    if (s.values.size() > 1 && IsInMemory(s.buffer)) {
      const std::string index = Text(s.index);
      return out_.Line("StorePack<", s.values.size(), ">(", Array(s.buffer), ", ", index, ", {{", Text(s.values),
                       "}});");
    }
    for (int64_t i = 0; i < s.values.size(); ++i) {
      const std::string element = Element(s.buffer, s.index + i);
      out_.Line(element, " = ", Text(s.values[i]), ";");
    }
  }

  void Print(const Statement::Atomic& s, const Blocks&) {
    const std::string function = s.is_sum ? "AtomicAdd" : "AtomicChange";
    out_.printed.names.insert(function);
    const std::string array =
        s.buffer ? Array(s.buffer) : absl::StrCat("reinterpret_cast<", StorageType(s.type), "*>(scratch)");
    const std::string index = Text(s.index);
    out_.Line(function, "(&", array, "[", index, "], ", Text(s.value), ");");
  }

  void Print(const Statement::For& s, const Blocks& blocks) {
    const std::string first = Text(s.first);
    if (s.unroll > 0) out_.Line("#pragma unroll ", s.unroll);
    Open("for (", CType(s.type), " ", s.counter, " = ", first, "; ", s.counter, " < ", s.end, "; ", s.counter,
         " += ", Text(s.step), ") {");
    Print(blocks[0]);
    Close();
  }

  void Print(const Statement::While& s, const Blocks& blocks) {
    Open("while (", Element(s.predicate, {}), ") {");
    Print(blocks[0]);
    Close();
  }

  void Print(const Statement::If& s, const Blocks& blocks) {
    std::vector<std::string> tests;
    for (const Expr& condition : s.conditions) tests.push_back("if (" + Text(condition) + ") ");
    tests.resize(blocks.size());
    for (size_t i = 0; i < blocks.size(); ++i) {
      Open(i > 0 ? "} else " : "", tests[i], "{");
      Print(blocks[i]);
      Leave();
    }
    out_.Line("}");
  }

  void Print(const Statement::Leave& s, const Blocks&) {
    out_.Line(s.condition ? "if (" + Text(*s.condition) + ") " : "", "return;");
  }

  void Print(const Statement::Lambda& s, const Blocks& blocks) {
    const auto declare = [&](std::string* out, const form::Parameter& x) {
      absl::StrAppend(out, out_.Name(x.type), " ", x.name);
    };
    Open("const auto ", s.name, " = [&](", absl::StrJoin(s.parameters, ", ", declare), ") {");
    Print(blocks[0]);
    if (s.result) out_.Line("return ", Text(*s.result), ";");
    Close("};");
  }

  void Print(const Statement::Collective& s, const Blocks&) {
    out_.Line(s.result, s.result.empty() ? "" : " = ", Text(s.call), ";");
  }

  void Print(const Statement::Tile& s, const Blocks&) {
    const form::TileShape& t = s.shape;
    out_.printed.names.emplace("ProductTile");
    out_.Line("ProductTile<", absl::StrJoin({t.m, t.n, t.k, t.rows, t.group, t.warps, t.held}, ", "), ", ",
              t.tensor_cores ? "true" : "false", "> tile(", Text(s.number), ");");
  }

  void Print(const Statement::TileHold& s, const Blocks&) {
    if (!keeps_) return out_.Line("tile.Hold(0, ", s.load_rhs, ");");
    out_.Line("tile.HoldKept(kept", *keeps_, ", GridBlocks() >= ", kernel_.blocks, ", ", s.load_rhs, ");");
  }

  void Print(const Statement::TileMultiply& s, const Blocks&) {
    out_.Line("tile.Multiply(", s.load_lhs, ", ", s.load_rhs, ", ", Scratch(s.scratch), ");");
  }

  void Print(const Statement::TileTotal& s, const Blocks&) {
    out_.Line("const auto ", s.name, " = tile.Total<", s.count, ">(", Scratch(s.scratch), ", ", Text(s.first), ");");
  }

  void Print(const Statement::Wait&, const Blocks&) {
    if (outer_ == nullptr) return out_.Line("thunkrt::WaitForInputs();");
    outer_->Print(*at_wait_);
  }

  void Print(const Statement::Mark& s, const Blocks&) { out_.Line("HLO_BEGIN_STAGE(", s.part, ");"); }
  void Print(const Statement::LoadFence&, const Blocks&) { out_.Line("LoadFence();"); }
  void Print(const Statement::Release&, const Blocks&) { out_.Line("ReleaseNextKernel();"); }

  void Print(const Statement::Barrier& s, const Blocks&) {
    if (s.whole_grid) out_.printed.names.emplace("SyncGrid");
    out_.Line(s.whole_grid ? "SyncGrid(barrier);" : "__syncthreads();");
  }

  void Print(const Statement::Transfer& s, const Blocks&) {
    const Home& home = *out_.kernel.HomeOf(s.buffer);
    const int64_t elements = s.buffer.shape().elements();
    const bool is_whole = home.kind != Home::Kind::kRegisters;
    std::string from = Array(s.buffer) + (is_whole ? "" : "[own]");
    std::string to = out_.pointers.at(s.buffer) + (is_whole ? "" : "[i]");
    if (s.is_inward) std::swap(from, to);
    const std::string_view copy = home.kind == Home::Kind::kShared ? "CopyInBlock<" : "CopyInThread<";
    if (is_whole) return out_.Line(copy, elements, ">(", from, ", ", to, ");");
    out_.Line("ForOwnElements<", absl::StrJoin({elements, kernel_.threads, home.width, home.turns}, ", "),
              ">([&](int own, int i) { ", to, " = ", from, "; });");
  }

  void Print(const Statement::Slice& s, const Blocks&) {
    const std::string name = absl::StrCat("slice", out_.pointers.size());
    const std::string first = absl::StrCat(out_.pointers.at(s.of), " + (", Text(s.offset), ")");
    out_.Line("const auto ", name, " = ", s.stride == 1 ? first : absl::StrCat("EveryNth<", s.stride, ">(", first, ")"),
              ";");
    out_.pointers[s.buffer] = name;
  }

  // A stage that may leave is a function that is called where it stands.
  void Print(const Statement::Stage& s, const Blocks& blocks) {
    const bool leaves = form::Contains(*s.kernel, [](const Statement& inner) { return inner.get<Statement::Leave>(); });
    const std::string block = Text(s.block);
    Open(leaves ? "[&] {" : "{");
    if (s.kernel->blocks > 1 && block != form::kBlock) out_.Line("const int block = ", block, ";");
    if (s.first_thread > 0)
      out_.Line("const int thread = (threadIdx.x + ", kernel_.threads - s.first_thread, ") % ", kernel_.threads, ";");
    BodyPrinter inner(out_, *s.kernel);
    inner.first_scratch_ = s.first_scratch;
    inner.keeps_ = s.keeps;
    inner.outer_ = this;
    inner.at_wait_ = blocks.data();
    inner.Print(s.kernel->body);
    Close(leaves ? "}();" : "}");
  }

  Output& out_;
  const form::Kernel& kernel_;
  // For each open block, the index variables that it has declared.
  std::vector<absl::flat_hash_map<int, std::string>> declared_{1};
  int indices_ = 0;
  int64_t first_scratch_ = 0;
  std::optional<size_t> keeps_;
  // Of a stage: what stands in place of its Wait, and whose statements those are.
  const Block* at_wait_ = nullptr;
  BodyPrinter* outer_ = nullptr;
};

// Nothing is __restrict__: the compiler would take what is only read for constant, and might read it before the wait.
std::string DeclareParameters(Output& out) {
  std::vector<std::string> parameters;
  const auto add = [&](std::string parameter, KernelArg arg) {
    parameters.push_back(std::move(parameter));
    out.printed.args.push_back(std::move(arg));
  };
  for (const auto& [name, value] : out.kernel.scalars) add("int64_t " + name, value);
  if (out.kernel.polls) add("const volatile unsigned* stop_flag", StopFlagArg());
  if (out.kernel.is_cooperative) add("unsigned* barrier", GridBarrierArg());
  for (size_t i = 0; i < out.kernel.callbacks.size(); ++i)
    add(absl::StrCat("thunkrt::HostFunction callback", i), out.kernel.callbacks[i]);
  for (const BufferArg& use : out.kernel.buffers) {
    const std::string name = absl::StrCat("p", out.pointers.size());
    out.pointers[use.buffer] = name;
    out.Name(use.buffer.shape().type);
    add(absl::StrCat(use.access == BufferArg::Access::kRead ? "const " : "", StorageType(use.buffer.shape().type), "* ",
                     name),
        use);
  }
  return absl::StrJoin(parameters, ", ") + (out.kernel.parts.empty() ? "" : " HLO_STAGE_LOG");
}

void DeclareHomes(Output& out) {
  int64_t static_bytes = out.kernel.scratch_bytes;
  int64_t& dynamic_bytes = out.printed.dynamic_shared_bytes;
  if (static_bytes > kMaxStaticSharedBytes) {
    out.Line("extern __shared__ __align__(16) char pool[];");
    out.Line("char* const scratch = pool;");
    std::swap(static_bytes, dynamic_bytes);
  } else if (static_bytes > 0) {
    out.Line("__shared__ __align__(16) char scratch[", static_bytes, "];");
  }
  for (const Home& home : out.kernel.homes) {
    if (home.kind == Home::Kind::kCounter) continue;
    const ElementType element = home.buffer.shape().type;
    const std::string_view type = StorageType(element);
    const std::string name = absl::StrCat(home.kind == Home::Kind::kShared ? "shared" : "registers", out.homes.size());
    out.homes[home.buffer] = name;
    out.Name(element);
    const int64_t bytes = form::SharedBytes(home.buffer);
    if (home.kind != Home::Kind::kShared) {
      const int64_t own = home.kind == Home::Kind::kLocal ? home.buffer.shape().elements() : home.width * home.turns;
      out.Line(type, " ", name, "[", own, "] = {};");
    } else if (static_bytes + bytes <= kMaxStaticSharedBytes) {
      out.Line("__shared__ __align__(16) ", type, " ", name, "[", bytes / ByteSize(element), "];");
      static_bytes += bytes;
    } else {
      if (dynamic_bytes == 0) out.Line("extern __shared__ __align__(16) char pool[];");
      out.Line(type, "* const ", name, " = reinterpret_cast<", type, "*>(pool + ", dynamic_bytes, ");");
      dynamic_bytes += bytes;
    }
  }
}

}  // namespace

PrintedKernel PrintKernel(const form::Kernel& kernel) {
  Output out{kernel};
  const std::string parameters = DeclareParameters(out);
  out.Line("const int thread = threadIdx.x, block = blockIdx.x;");
  if (!kernel.parts.empty()) out.Line(*out.printed.names.emplace("HLO_STAGE_CLOCK").first, ";");
  DeclareHomes(out);
  for (size_t i = 0; i < kernel.kept_weights.size(); ++i)
    out.Line("KeptWeights<", kernel.kept_weights[i], "> kept", i, ";");
  BodyPrinter(out, kernel).Print(kernel.body);
  const std::string body = std::exchange(out.text, "");
  for (const form::Type& record : out.records) {
    std::string fields;
    for (size_t i = 0; i < record.fields.size(); ++i)
      absl::StrAppend(&fields, out.Name(record.fields[i]), " f", i, "; ");
    out.Line("struct ", out.Name(record), " { ", fields, "};");
  }
  out.printed.definition = absl::StrCat("(", parameters, ") {\n", out.text, body, "}\n");
  return std::move(out.printed);
}

}  // namespace thunkrt::hlo
