// A group as one thread does it by itself. Small arrays are written out element by element, so they can be registers.
#include <algorithm>
#include <map>

#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// Of a group that is written out although it has more elements than a local array, as a small product has.
constexpr int64_t kMaxSerialCost = 2048;

class SerialBuilder {
 public:
  explicit SerialBuilder(GroupBuilder& builder) : builder_(builder), group_(builder.group()) {}

  void BuildFlat(const Nodes& outputs) {
    ForEach(group_.elements, group_.elements,
            [&](const Index& i) { StoreOutputs(builder_, outputs, group_.elements, i, 1); });
  }

  void BuildRows(const Nodes& outputs) {
    const Rows& r = *group_.reduction;
    std::map<int, Nodes, std::greater<>> stages;
    for (Node* member : group_.members) {
      if (member->op == Op::kRowReduce) stages[builder_.fusion()[member].stage].push_back(member);
    }
    Nodes per_row, per_element;
    for (Node* output : outputs) (r.rows % SizeOf(output) == 0 ? per_row : per_element).push_back(output);
    ForEach(r.rows, group_.elements, [&](const Index& row) {
      for (const auto& [stage, steps] : stages) Reduce(steps, row * r.columns, r.columns);
      if (!per_element.empty()) {
        ForEach(r.columns, r.columns, [&](const Index& column) {
          StoreOutputs(builder_, per_element, group_.elements, row * r.columns + column, 1);
        });
      }
      StoreOutputs(builder_, per_row, r.rows, row, 1);
    });
  }

 private:
  // `elements` are those of all the turns together.
  void ForEach(int64_t count, int64_t elements, absl::FunctionRef<void(const Index&)> visit) {
    if (count == 1 || elements <= Teams::kMaxLocalElements || SaturatingMul(elements, group_.cost) <= kMaxSerialCost) {
      for (int64_t i = 0; i < count; ++i) visit({i});
      return;
    }
    visit(builder_.OpenLoop(builder_.NewName("each"), {}, count, 1, count == elements ? 4 : 1));
    builder_.Close();
  }

  void Reduce(const Nodes& steps, const Index& first, int64_t columns) {
    std::vector<Exprs> totals;
    for (const Node* step : steps) {
      totals.emplace_back();
      for (const Node* initial : step->seconds()) {
        const Expr& total = totals.back().emplace_back(Variable(builder_.NewName("total")));
        builder_.Add({Statement::Define{total.name, Scalar(initial->shape.type), builder_.Element(initial, {}),
                                        /*is_mutable=*/true}});
      }
    }
    ForEach(columns, columns, [&](const Index& column) {
      for (size_t s = 0; s < steps.size(); ++s) {
        if (const std::optional<Expr> sum = builder_.AddProduct(*steps[s], first + column, totals[s][0])) {
          builder_.Add({Statement::Assign{totals[s][0].name, *sum}});
          continue;
        }
        // A combiner may give back one of its arguments, which must not change under it.
        Exprs arguments;
        for (size_t i = 0; i < totals[s].size(); ++i)
          arguments.push_back(builder_.Define(steps[s]->results[i]->shape.type, totals[s][i]));
        std::ranges::move(builder_.Elements(steps[s]->arrays(), first + column), std::back_inserter(arguments));
        const Exprs next = builder_.Apply(*steps[s]->graphs[0], arguments);
        for (size_t i = 0; i < next.size(); ++i) builder_.Add({Statement::Assign{totals[s][i].name, next[i]}});
      }
    });
    for (size_t s = 0; s < steps.size(); ++s) {
      for (size_t i = 0; i < totals[s].size(); ++i) builder_.Bind(steps[s]->results[i], totals[s][i]);
    }
  }

  GroupBuilder& builder_;
  const Group& group_;
};

}  // namespace

void BuildSerial(GroupBuilder& builder, const Nodes& outputs) {
  SerialBuilder serial(builder);
  builder.group().reduction ? serial.BuildRows(outputs) : serial.BuildFlat(outputs);
}

}  // namespace thunkrt::hlo::form
