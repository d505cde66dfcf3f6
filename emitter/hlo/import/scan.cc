// HLO's scan, which takes arrays a slice at a time and carries values from one to the next.
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

struct Scanned {
  Nodes inputs, carries;
  std::vector<Shape> outputs;
  int64_t dimension;
  bool backwards;
  // From slices of the inputs and the carries, to slices of the outputs and the next carries.
  GraphPtr body;

  int64_t length() const { return inputs[0]->shape.dims[dimension]; }
  Shape SliceOf(const Shape& shape) const { return {shape.type, Pick(shape.dims, Others(shape.rank(), {dimension}))}; }
  // Where slice i lies, given i as the start.
  Strided PlacesIn(const Shape& shape) const {
    const Dims strides = DenseStrides(shape.dims);
    return {SliceOf(shape).dims, Pick(strides, Others(shape.rank(), {dimension})), 0, strides[dimension]};
  }
};

// A running sum, product, maximum or minimum of one array, in parallel. JAX spells a cumulative sum so for a GPU.
Nodes RunningTotal(GraphBuilder& graph, const Scanned& scan, std::string_view monoid) {
  const Shape& shape = scan.outputs[0];
  Node* identity = IdentityOf(graph, monoid, shape.type);
  const Node step{.op = Op::kPrefixScan,
                  .operands = {scan.inputs[0], identity},
                  .attributes = PrefixScan{scan.dimension, scan.backwards},
                  .graphs = {MakeMonoid(monoid, shape.type)}};
  Node* all = graph.Step(step, {shape})[0];
  Node* initial = graph.Broadcast(scan.carries[0], shape.dims, Others(shape.rank(), {scan.dimension}));
  if (initial != graph.Broadcast(identity, shape.dims)) all = graph.Call(monoid, {initial, all});
  Node* last = graph.Slice(all, scan.dimension, scan.backwards ? 0 : scan.length() - 1, 1);
  return {all, graph.Reshape(last, scan.carries[0]->shape.dims)};
}

// The loop's state is the outputs, the carries, the inputs and the number of the trip.
Nodes SliceBySlice(Site& site, const Scanned& scan) {
  const ElementType index = ElementType::kS64;
  Nodes initial;
  for (const Shape& output : scan.outputs) initial.push_back(site.graph.Zeros(output));
  initial.insert(initial.end(), scan.carries.begin(), scan.carries.end());
  const int64_t results = std::ssize(initial);
  initial.insert(initial.end(), scan.inputs.begin(), scan.inputs.end());
  initial.push_back(site.graph.Integer(index, 0));

  GraphBuilder condition, body;
  body.SetOrigin(site.instruction.name, site.instruction.line);
  condition.SetOrigin(site.instruction.name, site.instruction.line);
  Nodes state;
  Node* trips = nullptr;
  for (const Node* part : initial) {
    state.push_back(body.Parameter(part->shape));
    trips = condition.Parameter(part->shape);
  }
  Node* trip = state.back();
  Node* position = scan.backwards ? body.Call("Subtract", {body.Integer(index, scan.length() - 1), trip}) : trip;
  Nodes arguments;
  for (Node* input : absl::MakeSpan(state).subspan(results, scan.inputs.size())) {
    const Strided places = scan.PlacesIn(input->shape);
    arguments.push_back(body.View(input, places, body.Broadcast(position, places.dims)));
  }
  arguments.insert(arguments.end(), state.begin() + std::ssize(scan.outputs), state.begin() + results);
  const Nodes given = body.Inline(*scan.body, arguments);
  for (size_t i = 0; i < given.size(); ++i) {
    state[i] = i >= scan.outputs.size()
                   ? given[i]
                   : body.Update({state[i]}, {given[i]}, body.Broadcast(position, given[i]->shape.dims),
                                 {.places = scan.PlacesIn(scan.outputs[i])}, nullptr)[0];
  }
  state.back() = body.Call("Add", {trip, body.Integer(index, 1)});

  Node* goes_on = condition.Compare("Less", trips, condition.Integer(index, scan.length()));
  Nodes finals = site.graph.Step({.op = Op::kWhile,
                                  .operands = initial,
                                  .graphs = {condition.Finish({goes_on}), body.Finish(state)},
                                  .has_effects = scan.body->has_effects},
                                 ShapesOf(initial));
  finals.resize(results);
  return finals;
}

}  // namespace

Imported ImportScan(Site& site) {
  const std::vector<Shape> stated = site.instruction.type.Flatten();
  const int64_t carries = site.attributes.Integer("num_carries");
  const Dims along = site.attributes.Dimensions("dimensions", site.operands[0]->shape.rank());
  const std::vector<std::string_view> names = site.attributes.Names("to_apply");
  REQUIRE(along.size() == 1 && names.size() == 1, "it needs one dimension and one computation");
  REQUIRE(carries >= 0 && carries < site.operands.size() && carries <= stated.size(),
          "num_carries must leave an array to scan, and each carry must have a result");
  Scanned scan{.inputs = {site.operands.begin(), site.operands.end() - carries},
               .carries = {site.operands.end() - carries, site.operands.end()},
               .outputs = {stated.begin(), stated.end() - carries},
               .dimension = along[0],
               .backwards = site.attributes.Flag("is_reverse")};
  std::vector<Shape> parameters = ShapesOf(scan.inputs);
  std::vector<Shape> results = scan.outputs;
  for (std::vector<Shape>* shapes : {&parameters, &results}) {
    for (Shape& shape : *shapes) {
      REQUIRE(shape.rank() > scan.dimension && shape.dims[scan.dimension] == scan.length(), shape, " does not have ",
              scan.length(), " slices along dimension ", scan.dimension);
      shape = scan.SliceOf(shape);
    }
    for (const Node* carry : scan.carries) shapes->push_back(carry->shape);
  }
  THUNKRT_ASSIGN_OR_RETURN(scan.body, site.importer.Separate(names[0], parameters, results));

  const bool is_one_array = carries == 1 && parameters.size() == 2 && parameters == results &&
                            parameters[0] == parameters[1] && scan.inputs[0]->elements() > 0 && !scan.body->has_effects;
  const std::string_view monoid = is_one_array ? MonoidOf(*scan.body) : "";
  return monoid.empty() ? SliceBySlice(site, scan) : RunningTotal(site.graph, scan, monoid);
}

}  // namespace thunkrt::hlo
