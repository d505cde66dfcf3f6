// The kernel form as text, for people. printing/ makes the text for the compiler.
#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "emitter/hlo/kernel_form/form.h"
#include "format/element.h"

namespace thunkrt::hlo::form {
namespace {

class Describer {
 public:
  Describer(const Kernel& kernel, std::string& out) : kernel_(kernel), out_(out) {}

  void Append(const Block& block, const std::string& indent) {
    for (const Statement& statement : block) {
      if (statement.get<Statement::Mark>()) continue;
      absl::StrAppend(&out_, indent, std::visit([&](const auto& action) { return Line(action); }, statement.action),
                      "\n");
      if (const auto* stage = statement.get<Statement::Stage>()) {
        Describer inner(*stage->kernel, out_);
        inner.at_wait_ = [&](const std::string& at) { Append(statement.blocks[0], at); };
        inner.Append(stage->kernel->body, indent + "  ");
        continue;
      }
      if (statement.get<Statement::Wait>() && at_wait_) {
        out_.resize(out_.rfind('\n', out_.size() - 2) + 1);
        at_wait_(indent);
      }
      for (size_t i = 0; i < statement.blocks.size(); ++i) {
        if (i > 0) {
          const Exprs& conditions = statement.get<Statement::If>()->conditions;
          absl::StrAppend(&out_, indent, "else", i < conditions.size() ? " if " + Text(conditions[i]) : "", "\n");
        }
        Append(statement.blocks[i], indent + "  ");
      }
      if (const auto* lambda = statement.get<Statement::Lambda>(); lambda && lambda->result) {
        absl::StrAppend(&out_, indent, "  return ", Text(*lambda->result), "\n");
      }
    }
  }

 private:
  std::string Text(const Index& index) const {
    using VariableKind = IndexSpace::Variable::Kind;
    return index.ToString([&](int number) {
      const IndexSpace::Variable& variable = kernel_.space.variable(number);
      if (variable.kind == VariableKind::kNamed) return variable.name;
      if (variable.kind == VariableKind::kQuotient)
        return absl::StrCat("div(", Text(variable.argument), ", ", variable.divisor, ")");
      return absl::StrCat(variable.kind == VariableKind::kRemainder ? "mod(" : "clamp(", Text(variable.argument), ", ",
                          variable.size, ")");
    });
  }

  std::string Text(const Exprs& list, std::string_view between = ", ") const {
    return absl::StrJoin(list, between, [&](std::string* out, const Expr& x) { out->append(Text(x)); });
  }

  std::string Text(const Expr& x) const {
    switch (x.kind) {
      case Expr::Kind::kVariable:
        return x.name;
      case Expr::Kind::kLiteral:
        return FormatElement(*x.literal, 0);
      case Expr::Kind::kIndex:
        return Text(x.index);
      case Expr::Kind::kCall:
        return absl::StrCat(x.name, x.constants.empty() ? "" : "<" + absl::StrJoin(x.constants, ", ") + ">", "(",
                            Text(x.operands), ")");
      case Expr::Kind::kOperator:
        return x.name == "?" ? "choose(" + Text(x.operands) + ")" : "(" + Text(x.operands, " " + x.name + " ") + ")";
      case Expr::Kind::kField:
      case Expr::Kind::kLane:
        return absl::StrCat(Text(x.operands), ".", x.constants[0]);
      case Expr::Kind::kGlobalAddress:
      case Expr::Kind::kAddress:
        return x.buffer ? x.buffer.name() : absl::StrCat("scratch@", x.constants[0]);
      default:
        return "{" + Text(x.operands) + "}";
    }
  }

  std::string Element(BufferRef buffer, const Index& index, size_t width) const {
    return absl::StrCat(buffer.name(), "[", Text(index), "]", width > 1 ? absl::StrCat(" x", width) : "");
  }

  std::string Line(const Statement::Define& s) const {
    return absl::StrCat(s.is_mutable ? "var " : "", s.name, ": ", absl::StrJoin(s.type.fields, ","),
                        s.value ? " = " + Text(*s.value) : "");
  }
  std::string Line(const Statement::Assign& s) const { return s.name + " = " + Text(s.value); }
  std::string Line(const Statement::Load& s) const { return s.name + " = load " + Element(s.buffer, s.index, s.width); }
  std::string Line(const Statement::Store& s) const {
    return "store " + Element(s.buffer, s.index, s.values.size()) + " = " + Text(s.values);
  }
  std::string Line(const Statement::Atomic& s) const {
    return absl::StrCat("atomic ", s.buffer ? s.buffer.name() : "scratch", "[", Text(s.index), "]",
                        s.is_sum ? " += " : " by ", Text(s.value));
  }
  std::string Line(const Statement::For& s) const {
    return absl::StrCat("for ", s.counter, " from ", Text(s.first), " to ", s.end, " by ", Text(s.step));
  }
  static std::string Line(const Statement::While& s) { return "while " + s.predicate.name(); }
  std::string Line(const Statement::If& s) const { return "if " + Text(s.conditions[0]); }
  std::string Line(const Statement::Leave& s) const { return s.condition ? "leave if " + Text(*s.condition) : "leave"; }
  static std::string Line(const Statement::Lambda& s) {
    const auto name = [](std::string* out, const Parameter& parameter) { out->append(parameter.name); };
    return absl::StrCat("function ", s.name, "(", absl::StrJoin(s.parameters, ", ", name), ")");
  }
  std::string Line(const Statement::Collective& s) const {
    return (s.result.empty() ? "" : s.result + " = ") + Text(s.call);
  }
  std::string Line(const Statement::Tile& s) const {
    return absl::StrCat("tile ", Text(s.number), " of ", s.shape.rows, "x", s.shape.columns(), " by ", s.shape.warps,
                        " warps", s.shape.tensor_cores ? " on tensor cores" : "");
  }
  static std::string Line(const Statement::TileHold& s) { return "tile holds " + s.load_rhs; }
  static std::string Line(const Statement::TileMultiply& s) {
    return "tile multiplies " + s.load_lhs + ", " + s.load_rhs;
  }
  std::string Line(const Statement::TileTotal& s) const {
    return absl::StrCat(s.name, " = tile[", Text(s.first), "] x", s.count);
  }
  static std::string Line(const Statement::Mark&) { return ""; }
  static std::string Line(const Statement::Wait&) { return "wait"; }
  static std::string Line(const Statement::LoadFence&) { return "load fence"; }
  static std::string Line(const Statement::Release&) { return "release"; }
  static std::string Line(const Statement::Barrier& s) { return s.whole_grid ? "grid barrier" : "barrier"; }
  static std::string Line(const Statement::Transfer& s) {
    return (s.is_inward ? "fetch " : "write back ") + s.buffer.name();
  }
  std::string Line(const Statement::Slice& s) const {
    return absl::StrCat(s.buffer.name(), " is ", s.of.name(), " from ", Text(s.offset), " by ", s.stride);
  }
  std::string Line(const Statement::Stage& s) const {
    return absl::StrCat("stage ", s.kernel->stem, " as block ", Text(s.block),
                        s.first_thread > 0 ? absl::StrCat(" from thread ", s.first_thread) : "",
                        s.keeps ? ", keeping its weights" : "");
  }

  const Kernel& kernel_;
  std::string& out_;
  // For a stage: appends what stands in place of its Wait.
  std::function<void(const std::string& indent)> at_wait_;
};

}  // namespace

std::string Describe(const Kernel& kernel) {
  std::string text = absl::StrCat("kernel ", kernel.stem, " blocks=", kernel.blocks, " threads=", kernel.threads,
                                  kernel.is_cooperative || kernel.needs_all_blocks ? " cooperative" : "", "\n");
  for (const Home& home : kernel.homes) {
    constexpr std::string_view kKinds[] = {"shared memory", "registers", "each thread", ""};
    absl::StrAppend(&text, "  ", home.buffer.name(), " lives in ", kKinds[static_cast<int>(home.kind)], home.counter,
                    "\n");
  }
  Describer(kernel, text).Append(kernel.body, "  ");
  return text;
}

}  // namespace thunkrt::hlo::form
