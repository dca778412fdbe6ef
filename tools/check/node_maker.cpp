#include "tools/check/node_maker.hpp"

#include "engine/tensor/perm.hpp"
#include "engine/tensor/schemas.hpp"
#include "rules/language/attribute_values.hpp"

namespace untwist::check {

Known NodeMaker::take(Call& call, const Ints& wish, DType dtype, const TensorPtr& data) {
  const rewrite::Pattern* pattern = call.has_more() ? call.wanted[call.taken++] : nullptr;
  const Known made = term(pattern, wish, dtype, data, call.operands.empty());
  require(call.operands.empty() || made.data->dtype == dtype, "the operands' types differ");
  return call.operands.emplace_back(made);
}

bool NodeMaker::has_attribute(const Call& call, const std::string& name) const {
  if (!call.row->domain.empty()) return true;
  return std::ranges::count(attribute_names(call.name, opset_), name) > 0;
}

/// Sets an attribute that is 0 by default to 0 or 1, or leaves it out.
std::int64_t NodeMaker::flag(Call& call, const std::string& name) {
  if (call.bare || chance(4)) return 0;
  const std::int64_t value = varies(call) || chance(4) ? 1 : 0;
  call.attributes.push_back({name, value});
  return value;
}

void NodeMaker::add_listed_attributes(Call& call) {
  const std::string op =
      call.row->equivalent.empty() ? qualified_name(call.row->domain, call.name) : call.name;
  for (const rules::AttributeValues& values : rules::attribute_values(op)) {
    if (values.others.empty() || !has_attribute(call, values.name)) continue;
    const bool is_needed = !values.fallback && among(values.name, " to direction size ");
    if (is_needed || varies(call)) {
      call.attributes.push_back({values.name, pick(values.others)});
    } else if (values.fallback && chance(6)) {
      call.attributes.push_back({values.name, *values.fallback});
    }
  }
}

void NodeMaker::set(Call& call, const Parameter& parameter, const Ints& values) {
  if (parameter.input >= 0) {
    const Ints dims = parameter.scalar ? Ints{} : Ints{std::ssize(values)};
    call.lists[parameter.input] = constant(make_integers(DType::i64, dims, values));
  } else if (!parameter.attribute.empty()) {
    call.attributes.push_back(
        {parameter.attribute, parameter.scalar ? AttributeValue(values[0]) : values});
  }
}

/// Gives the call some axes of x, or leaves it its default, and returns the first.
std::int64_t NodeMaker::choose_axes(Call& call, const Known& x) {
  const Parameter& where = call.row->axes;
  require(x.rank() > 0, "a scalar has no axes");
  if (where.fallback && (call.bare || chance(6))) {
    return static_cast<std::int64_t>(axis_index(where.fallback->front(), x.rank()));
  }
  if (!where.scalar && chance(6)) return 0;
  Ints axes = where.scalar || call.name == "Slice" ? Ints{any_axis(x)} : some_axes(x);
  const std::int64_t first = axes[0];
  for (std::int64_t& axis : axes) axis = signed_axis(axis, x);
  set(call, where, axes);
  return first;
}

/// A shape that broadcasts to `dims`. Often it is a vector along one axis, as a bias or a scale is.
Ints NodeMaker::narrower(const Ints& dims) {
  const std::int64_t rank = std::ssize(dims);
  if (rank > 1 && chance(4)) {
    const std::int64_t axis = chance(2) ? 1 : between(0, rank - 1);
    Ints vector(rank, 1);
    vector[axis] = dims[axis];
    return {vector.begin() + (chance(2) ? axis : 0), vector.end()};
  }
  Ints fewer(dims.begin() + (chance(2) ? 0 : between(0, rank)), dims.end());
  const bool thin = chance(3);
  for (std::int64_t& size : fewer) size = thin && chance(2) ? 1 : size;
  return fewer;
}

/// A shape that broadcasts against `dims`, and may be wider: in rank, or where `dims` has a 1.
Ints NodeMaker::broadcastable(const Ints& dims) {
  if (!chance(4)) return narrower(dims);
  Ints wider = dims;
  for (std::int64_t& size : wider) size = size == 1 ? between(2, 3) : chance(3) ? 1 : size;
  if (std::ranges::count(dims, 1) == 0 || chance(3)) wider.insert(wider.begin(), between(1, 2));
  return wider;
}

void NodeMaker::fill(Call& call, Ints wish, DType dtype) {
  using enum OpKind;
  const OpKind kind = call.row->kind;
  const std::string& name = call.name;
  const bool is_product = kind == matmul || kind == gemm || name == "FusedMatMul";
  const bool is_image =
      is_spatial(kind) || kind == global_pool || (kind == wall && !is_product && name != "Einsum");
  if (is_image && wish.size() < 3) wish = random_dims(between(3, 4));
  if (is_image && kind != channelwise && chance(2)) wish.back() = between(4, 7);
  if (kind == gemm && wish.size() != 2) wish = random_dims(2);
  const std::int64_t block = between(2, 3);
  if (name == "DepthToSpace") wish = {1, block * block * between(1, 3), 2, between(1, 3)};
  if (name == "SpaceToDepth") wish = {1, between(1, 3), block, block * between(1, 2)};
  const DType own = among(name, " Where Not And Or Xor ")                         ? DType::boolean
                    : name == "BitShift"                                          ? DType::u8
                    : name.starts_with("Bit")                                     ? DType::i32
                    : among(name, " DequantizeLinear ConvInteger MatMulInteger ") ? DType::i8
                                                                                  : DType::unknown;
  const bool narrow = kind == elementwise && call.wanted.size() > 1 && chance(4);
  const Ints first = narrow ? narrower(wish) : wish;
  const Known x = take(call, first, own == DType::unknown ? dtype : own);
  // The interpreter runs more types than ONNX allows, and a counterexample must be a real model.
  const bool takes_integers = kind == concat || kind == split || kind == pad || kind == tile ||
                              kind == expand || kind == gather ||
                              among(name, " Add Sub Mul Div Mod Neg Abs Max Min MatMul ReduceSum ");
  require(own != DType::unknown ? x.data->dtype == own
                                : is_float(x.data->dtype) || name == "Cast" ||
                                      (takes_integers && x.data->dtype == DType::i32),
          "an op does not take its operand's type");
  if (name != "Where") dtype = x.data->dtype;
  add_listed_attributes(call);
  if (among(name, " DepthToSpace SpaceToDepth ")) call.attributes.push_back({"blocksize", block});
  if (kind == elementwise) {
    if (name == "Clip" && call.wanted.size() == 2 && varies(call)) call.operands.emplace_back();
    for (const Ints full = x.dims() == first ? wish : x.dims(); call.has_more();) {
      const bool is_data = call.row->role(call.taken) == Role::data;
      take(call, !is_data ? Ints{} : narrow ? full : broadcastable(full), dtype);
    }
  } else if (is_image) {
    fill_image(call, x);
  } else if (is_product) {
    fill_product(call, x);
  } else if (name == "Einsum") {
    fill_einsum(call, x);
  } else if (kind == quantize) {
    fill_quantise(call, x);
  } else if (name == "Slice") {
    fill_slice(call, x);
  } else {
    fill_along(call, x);
  }
}

void NodeMaker::fill_along(Call& call, const Known& x) {
  using enum OpKind;
  const OpRow& row = *call.row;
  const DType dtype = x.data->dtype;
  const auto extents = [&](std::int64_t count, std::int64_t low, std::int64_t high) {
    Ints values(count);
    for (std::int64_t& value : values) value = between(low, high);
    set(call, row.extents, values);
  };
  if (row.kind == pad) {
    const Ints axes = row.axes.input >= 0 && varies(call) ? some_axes(x) : Ints{};
    if (!axes.empty()) set(call, row.axes, axes);
    const std::int64_t most = between(1, 2);
    extents(2 * (axes.empty() ? x.rank() : std::ssize(axes)), chance(4) ? -1 : 0, most);
    if (call.has_more()) take(call, {}, dtype);
    return;
  }
  if (row.kind == tile) return extents(x.rank(), 1, 2);
  if (row.kind == expand) return extents(x.rank() + 1, 1, 2);
  if (!row.axes.is_set()) return;
  const std::int64_t axis = choose_axes(call, x);
  const std::int64_t size = x.dims()[axis];
  const auto indices = [&](const Ints& dims) {
    const auto end = static_cast<double>(size);
    take(call, numbers(dims, DType::i64, chance(3) ? -end : 0, end));
  };
  if (row.kind == concat) {
    for (Ints dims = x.dims(); call.has_more(); take(call, dims, dtype)) {
      if (chance(2)) dims[axis] = pick(sizes_);
    }
  } else if (row.kind == split) {
    call.results = 2;
    const std::int64_t head = between(1, size - 1);
    if (opset_ >= 18 && row.domain.empty() && varies(call)) {
      call.attributes.push_back({"num_outputs", 2});
    } else {
      set(call, row.extents, {head, size - head});
    }
  } else if (row.kind == gather) {
    indices(random_dims(between(0, 2)));
  } else if (row.kind == trailing) {
    while (call.has_more()) take(call, Ints(x.dims().begin() + axis, x.dims().end()), dtype);
  } else if (call.name.ends_with("Elements")) {
    indices(x.dims());
    if (call.has_more()) take(call, x.dims(), dtype);
  } else if (call.name == "TopK") {
    call.results = 2;
    if (has_attribute(call, "k")) return call.attributes.push_back({"k", between(1, size)});
    take(call, make_ints(Ints{between(1, size)}));
  } else if (call.name == "Trilu" && call.has_more()) {
    take(call, make_integers(DType::i64, {}, Ints{between(-1, 1)}));
  }
}

void NodeMaker::fill_quantise(Call& call, const Known& x) {
  Ints dims;
  if (!call.bare && opset_ >= 13 && chance(2)) {
    const std::int64_t axis = choose_axes(call, x);
    dims = {x.dims()[axis]};
    if (opset_ >= 21 && call.row->domain.empty() && varies(call)) {
      call.attributes.push_back({"block_size", 2});
      dims = x.dims();
      dims[axis] = (dims[axis] + 1) / 2;
    }
  }
  take(call, numbers(dims, DType::f32, 0.05, 0.2));
  if (call.has_more()) {
    take(call, numbers(dims, DType::i8, -5, 5));
  } else if (call.row->domain.empty() && has_attribute(call, "output_dtype") && varies(call)) {
    const DType wanted = call.name == "QuantizeLinear" ? DType::i8 : DType::f16;
    call.attributes.push_back({"output_dtype", static_cast<std::int64_t>(wanted)});
  }
}

void NodeMaker::fill_slice(Call& call, const Known& x) {
  const std::int64_t size = x.dims()[choose_axes(call, x)];
  const std::int64_t step = call.wanted.size() > 3 ? pick(Ints{1, 2, -1}) : 1;
  const std::int64_t start = between(0, size - 1);
  const Ints starts{chance(3) ? start - size : start};
  const Ints ends{step < 0 ? -99 : chance(3) ? 99 : between(start + 1, size)};
  if (call.row->axes.input < 0) {
    call.attributes.insert(call.attributes.end(), {{"starts", starts}, {"ends", ends}});
    return;
  }
  take(call, make_ints(starts));
  take(call, make_ints(ends));
  if (!call.has_more()) return;
  if (call.lists.empty()) call.operands.emplace_back();
  take(call, make_ints(Ints{step}));
}

void NodeMaker::fill_product(Call& call, const Known& x) {
  const bool is_gemm = call.row->kind == OpKind::gemm;
  const bool has_flags = call.row->kind != OpKind::matmul;
  require(x.rank() >= (has_flags ? 2 : 1), "the rank is too low for a product");
  const std::int64_t flip_a = has_flags ? flag(call, "transA") : 0;
  const std::int64_t flip_b = has_flags ? flag(call, "transB") : 0;
  const std::int64_t inner = x.dims()[x.rank() - 1 - flip_a];
  const std::int64_t width = pick(sizes_);
  const Ints batch(x.dims().begin(), x.dims().end() - std::min<int>(2, x.rank()));
  Ints dims = is_gemm || chance(3) ? Ints{} : broadcastable(batch);
  dims.insert(dims.end(), {flip_b != 0 ? width : inner, flip_b != 0 ? inner : width});
  take(call, !has_flags && chance(8) ? Ints{inner} : dims, x.data->dtype);
  if (is_gemm && call.has_more()) take(call, narrower({x.dims()[flip_a], width}), x.data->dtype);
}

/// Every operand has some of the axes of x, and so does the result, each in an order of its own.
void NodeMaker::fill_einsum(Call& call, const Known& x) {
  std::string equation;
  const auto add_term = [&](const Ints& axes) {
    for (const std::int64_t axis : axes) equation += static_cast<char>('a' + axis);
  };
  const auto some = [&] {
    Ints axes = random_perm(x.rank());
    if (x.rank() > 1 && chance(2)) axes.pop_back();
    return axes;
  };
  add_term(count_up(0, x.rank()));
  while (call.has_more()) {
    const Ints axes = some();
    const Ints dims = composed(x.dims(), axes);
    require(take(call, dims, x.data->dtype).dims() == dims, "the operands' shapes differ");
    equation += ",";
    add_term(axes);
  }
  equation += "->";
  add_term(some());
  call.attributes.push_back({"equation", equation});
}

/// Gives the call the attributes of a window over x, and returns the kernel's sizes.
Ints NodeMaker::choose_window(Call& call, const Known& x) {
  const std::int64_t axes = x.rank() - 2;
  Ints kernel;
  const bool is_point = chance(4);
  for (const std::int64_t size : std::span(x.dims()).subspan(2)) {
    kernel.push_back(is_point ? 1 : between(1, std::min<std::int64_t>(3, size)));
  }
  // The standard wants pads smaller than the kernel, and output_padding smaller than the stride.
  const auto vary = [&](const char* name, std::int64_t count, std::int64_t least,
                        const Ints& most) {
    Ints values(count, least);
    if (!has_attribute(call, name)) return values;
    const bool changes = varies(call);
    for (std::int64_t k = 0; changes && k < count; ++k) {
      values[k] = between(least, most[k % axes] - 1);
    }
    if (changes || chance(4)) call.attributes.push_back({name, values});
    return values;
  };
  const auto padding = std::ranges::find(call.attributes, "auto_pad", &Attribute::name);
  if (padding == call.attributes.end() || padding->value == AttributeValue(std::string("NOTSET"))) {
    vary("pads", 2 * axes, 0, kernel);
  }
  const Ints strides = vary("strides", axes, 1, Ints(axes, 4));
  vary("dilations", axes, 1, Ints(axes, 3));
  if (call.row->kind == OpKind::pool || chance(2)) {
    call.attributes.push_back({"kernel_shape", kernel});
  }
  if (call.row->kind != OpKind::conv_transpose) return kernel;
  vary("output_padding", axes, 0, strides);
  if (varies(call) && chance(2)) {
    Ints sizes;
    for (std::int64_t k = 0; k < axes; ++k) sizes.push_back(x.dims()[k + 2] * strides[k]);
    call.attributes.push_back({"output_shape", sizes});
  }
  return kernel;
}

void NodeMaker::fill_image(Call& call, const Known& x) {
  using enum OpKind;
  require(x.rank() >= 3, "the rank is too low for an image");
  const OpKind kind = call.row->kind;
  const DType dtype = x.data->dtype;
  const std::int64_t channels = x.dims()[1];
  const std::int64_t divisor = channels % 2 == 0 && chance(2) ? 2 : channels;
  if (kind == pool) {
    choose_window(call, x);
  } else if (kind == conv || kind == conv_transpose) {
    Ints kernel = choose_window(call, x);
    const std::int64_t groups = varies(call) && chance(2) ? divisor : 1;
    const std::int64_t each = pick(sizes_);
    const bool up = kind == conv_transpose;
    kernel.insert(kernel.begin(), {up ? channels : groups * each, up ? each : channels / groups});
    if (groups > 1 || chance(2)) call.attributes.push_back({"group", groups});
    take(call, kernel, dtype);
    if (!call.has_more()) return;
    // A bias, or the zero point of the data.
    take(call, call.row->role(call.taken) == Role::fixed ? Ints{} : Ints{groups * each}, dtype);
  } else if (kind == channelwise || call.name == "GroupNormalization") {
    if (kind != channelwise) call.attributes.push_back({"num_groups", divisor});
    while (call.has_more()) take(call, numbers({channels}, dtype, 0.5, 2));
  } else if (call.name == "GridSample") {
    Ints dims = random_dims(x.rank());
    dims.front() = x.dims().front();
    dims.back() = x.rank() - 2;
    take(call, dims, dtype);
  } else if (among(call.name, " Resize Upsample ")) {
    fill_resize(call, x);
  }
}

/// From opset 11 its operands are the data, a region, scales and sizes.
void NodeMaker::fill_resize(Call& call, const Known& x) {
  const bool names_axes = has_attribute(call, "axes") && varies(call);
  const Ints axes = names_axes ? some_axes(x) : count_up(0, x.rank());
  if (names_axes) call.attributes.push_back({"axes", axes});
  const bool keeps_channels = !chance(4);
  std::vector<double> scales;
  Ints sizes;
  std::vector<double> region(2 * axes.size(), 1);
  for (const std::int64_t axis : axes) {
    const bool stays = (axis < 2 && keeps_channels) || chance(4);
    region[scales.size()] = stays ? 0 : 0.25;
    region[axes.size() + scales.size()] = stays ? 1 : 1.25;
    scales.push_back(stays ? 1 : pick(std::vector{2.0, 2.0, 3.0, 1.5, 0.5, 0.75}));
    sizes.push_back(stays ? x.dims()[axis] : between(1, 6));
  }
  const auto floats = [](const std::vector<double>& list) {
    return make_tensor(DType::f32, {std::ssize(list)}, list);
  };
  if (call.name == "Upsample" || opset_ < 11) return take(call, floats(scales));
  const std::size_t given = call.wanted.size() - 1;
  const bool by_sizes = call.gaps.empty() ? given == 3 || (opset_ >= 13 && varies(call))
                                          : given + call.gaps.size() == 3;
  if (given > 1) {
    take(call, floats(region));
  } else {
    require(opset_ >= 13, "the opset needs a region");
    call.operands.emplace_back();
  }
  if (!by_sizes) return take(call, floats(scales));
  if (given == 3) {
    take(call, floats({}));
  } else {
    call.operands.emplace_back();
  }
  take(call, make_ints(sizes));
}

}  // namespace untwist::check
