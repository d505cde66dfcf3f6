#include "device/library/gemm.h"

#include "device/host/library/backend.h"
#include "device/host/library/product.h"

namespace thunkrt::host {
namespace {

// The low 32 bits of a whole number.
uint32_t Wrap(Number x) { return static_cast<uint32_t>(static_cast<int64_t>(x.real())); }

// Its operands are lhs, rhs, out, scratch and c, and then those of the bias and the two scales that there are.
class GemmOperation final : public Operation {
 public:
  GemmOperation(const GemmProblem& problem, bool has_bias)
      : problem_(problem), has_bias_(has_bias), product_{problem.type, problem.m, problem.n, problem.k} {}

  int64_t scratch_bytes() const { return product_.scratch_bytes(); }

  absl::Status Run(void*, absl::Span<void* const> operands) override {
    const GemmProblem& p = problem_;
    const Elements out{p.out_type, operands[2]}, c{p.out_type, operands[4]};
    const Elements bias{p.out_type, has_bias_ ? operands[5] : nullptr};
    double scale = 1;
    for (const void* factor : operands.subspan(5 + has_bias_)) scale *= *static_cast<const float*>(factor);
    const auto column = [](int64_t j) { return Place{j}; };
    for (int64_t batch = 0; batch < p.batch; ++batch) {
      const auto rows = [batch](MatrixStrides s) {
        return [=](int64_t i) { return Place{batch * s.batch + i * s.row}; };
      };
      const auto lhs_row = rows(p.lhs), rhs_row = rows(p.rhs), c_row = rows(p.c), out_row = rows(p.out);
      const GatheredMatrix lhs{{p.type, operands[0]}, lhs_row, column}, rhs{{p.rhs_type, operands[1]}, rhs_row, column};
      product_.Run(p.transpose_lhs ? lhs.Transposed() : lhs, p.transpose_rhs ? rhs.Transposed() : rhs, operands[3],
                   [&](int64_t i, int64_t j, Number sum) {
                     out.Set(out_row(i).offset + j, Finish(scale * sum, p.beta != 0.0 ? c.Get(c_row(i).offset + j) : 0,
                                                           bias.data ? bias.Get(j) : 0));
                   });
    }
    return absl::OkStatus();
  }

 private:
  Number Finish(Number sum, Number c, Number bias) const {
    const GemmProblem& p = problem_;
    if (IsComplex(p.type)) return p.alpha * sum + p.beta * c + bias;
    if (IsInteger(p.type)) {
      return Activate(static_cast<int32_t>(Wrap(p.alpha) * Wrap(sum) + Wrap(p.beta) * Wrap(c) + Wrap(bias)),
                      p.activation);
    }
    return Activate(p.alpha.real() * sum.real() + p.beta.real() * c.real() + bias.real(), p.activation);
  }

  const GemmProblem problem_;
  const bool has_bias_;
  const Product product_;
};

absl::Status AddGemm(Backend&, const GemmProblem& problem, const GemmOperands& operands, const LibraryOptions&,
                     CommandSink& sink) {
  auto operation = std::make_shared<GemmOperation>(problem, IsPresent(operands.bias));
  std::vector<Operand> list = {operands.lhs, operands.rhs, operands.out, sink.Scratch(operation->scratch_bytes()),
                               IsPresent(operands.c) ? operands.c : operands.out};
  std::ranges::copy_if(std::array{operands.bias, operands.lhs_scale, operands.rhs_scale}, std::back_inserter(list),
                       IsPresent);
  sink.Add(MakeCall(std::move(operation), std::move(list)));
  return absl::OkStatus();
}

const Implementation<Backend> kGemmImplementation(AddGemm);

}  // namespace
}  // namespace thunkrt::host
