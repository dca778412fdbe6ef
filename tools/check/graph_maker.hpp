// What the generators of graphs share: seeded chance, and values that know their data.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/builder.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"

namespace untwist::check {

using Attributes = std::vector<Attribute>;

inline std::int64_t product_of(const Ints& dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies());
}

/// A value, with the data that it has on the case's inputs.
struct Known {
  ValueId id = kNoValue;
  TensorPtr data;

  const Ints& dims() const { return data->dims; }
  std::int64_t rank() const { return std::ssize(data->dims); }
};

/// Each node is run as it is added, which gives its shape. One that does not fit throws InputError.
class GraphMaker {
 protected:
  GraphMaker(std::uint64_t seed, const OpTable& table, const Ints& opsets = {11, 13, 17, 18, 21})
      : random_(seed), opset_(pick(opsets)), builder_(opset_), table_(table) {
    sizes_ = pick(std::vector<Ints>{{2}, {3}, {4}, {2, 3, 5, 7}, {2, 3, 4, 6}, {1, 1, 2, 3, 4}});
    symbolic_ = chance(4);
  }

  // Chance. The standard's distributions differ between libraries, so they are not used. Nor
  // may two arguments of one call draw: compilers differ in which goes first.

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % std::max<std::int64_t>(1, high - low + 1));
  }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  template <class T>
  T pick(const std::vector<T>& list) {
    return list[between(0, std::ssize(list) - 1)];
  }
  const char* one_of(const std::vector<const char*>& names) { return pick(names); }
  Ints random_dims(std::int64_t rank) {
    Ints dims(rank);
    for (std::int64_t& size : dims) size = pick(sizes_);
    return dims;
  }
  Perm random_perm(std::int64_t rank) {
    Perm perm = count_up(0, rank);
    for (std::int64_t k = 1; k < rank; ++k) std::swap(perm[k], perm[between(0, k)]);
    return perm;
  }
  std::int64_t signed_axis(std::int64_t axis, const Known& x) {
    return chance(3) ? axis - x.rank() : axis;
  }
  std::int64_t any_axis(const Known& x) { return between(0, x.rank() - 1); }
  Ints some_axes(const Known& x) {
    Perm axes = random_perm(x.rank());
    axes.resize(between(1, std::min<std::int64_t>(2, x.rank())));
    return axes;
  }

  /// The prime factors of the sizes, or the sizes of neighbours merged again at random.
  Ints factors(const Known& x, bool merge) {
    Ints dims;
    for (std::int64_t size : x.dims()) {
      for (const std::int64_t prime : chance(2) ? Ints{2, 3, 5, 7} : Ints{7, 5, 3, 2}) {
        for (; size > prime && size % prime == 0 && !chance(4); size /= prime)
          dims.push_back(prime);
      }
      dims.push_back(size);
    }
    for (std::size_t k = dims.size(); k-- > 1;) {
      if (dims.size() <= 6 && !(merge && chance(3))) continue;
      dims[k - 1] *= dims[k];
      dims.erase(dims.begin() + k);
    }
    return dims;
  }

  Attributes window_attributes(const Known& x, Ints& kernel) {
    Ints strides;
    Ints pads(2 * (x.rank() - 2));
    for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
      kernel.push_back(between(1, std::min<std::int64_t>(2, x.dims()[axis])));
      strides.push_back(between(1, 2));
      pads[axis - 2] = between(0, kernel.back() - 1);
    }
    return {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}};
  }

  // Values.

  TensorPtr numbers(const Ints& dims, DType dtype = DType::f32, double low = -2, double high = 2) {
    std::vector<double> data(product_of(dims));
    for (double& number : data) number = low + (high - low) * between(0, 9999) / 10000;
    return make_tensor(dtype, dims, data);
  }
  Known constant(const TensorPtr& data) { return {builder_.constant(data), data}; }
  Known ints(const Ints& list) { return constant(make_ints(list)); }
  /// With no data, it gets random floats.
  Known input(const Ints& dims, const TensorPtr& data = nullptr) {
    Shape shape;
    for (const std::int64_t size : dims) {
      // Now and then, two symbols stand for one size.
      const std::string name = (chance(4) ? "m" : "n") + std::to_string(size);
      shape.push_back(symbolic_ && chance(2) ? builder_.symbol(name) : Dim(size));
    }
    inputs_.push_back(data ? data : numbers(dims));
    return {builder_.input("in" + std::to_string(inputs_.size()), inputs_.back()->dtype, shape),
            inputs_.back()};
  }

  std::vector<Known> results(std::size_t count, const std::string& name,
                             const std::vector<Known>& operands, const Attributes& attributes,
                             const std::string& domain = {}) {
    Node node{.op = name,
              .domain = domain,
              .outputs = std::vector<ValueId>(count),
              .attributes = attributes};
    std::vector<TensorPtr> data;
    for (const Known& operand : operands) {
      node.inputs.push_back(operand.id);
      data.push_back(operand.data);
    }
    data = evaluate(node, data, opsets_, table_);
    std::vector<Known> made;
    for (const ValueId id :
         builder_.op_results(count, domain + "::" + name, node.inputs, attributes)) {
      made.push_back({id, data[made.size()]});
    }
    return made;
  }
  Known op(const char* name, const std::vector<Known>& operands,
           const Attributes& attributes = {}) {
    return results(1, name, operands, attributes)[0];
  }

  std::mt19937_64 random_;
  std::int64_t opset_;
  std::vector<Opset> opsets_{{"", opset_}};
  Builder builder_;
  const OpTable& table_;
  Ints sizes_;
  bool symbolic_ = false;
  std::vector<TensorPtr> inputs_;
};

}  // namespace untwist::check
