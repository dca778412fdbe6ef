#include "engine/formats/tflite/editor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/support/source.hpp"

namespace untwist::tflite {
namespace {

/// "2.12.0", which may be padded with zero bytes.
Ints release_numbers(std::string_view text) {
  Ints numbers;
  while (!text.empty()) {
    const std::string_view part = take_until(text, '.');
    std::from_chars(part.data(), part.data() + part.size(), numbers.emplace_back());
  }
  return numbers;
}

/// Removes the tables that are not `used`, and returns the new number of each.
Ints compact(std::vector<Table>& tables, const std::vector<bool>& used) {
  Ints numbers(tables.size(), -1);
  std::vector<Table> kept;
  for (std::size_t k = 0; k < tables.size(); ++k) {
    if (!used[k]) continue;
    numbers[k] = std::ssize(kept);
    kept.push_back(std::move(tables[k]));
  }
  tables = std::move(kept);
  return numbers;
}

void renumber(Table& table, int slot, const Ints& numbers) {
  const std::int64_t old = table.number(slot);
  if (old >= 0 && numbers[old] != old) table.set(slot, numbers[old]);
}

void renumber_list(Table& table, int slot, const Ints& numbers) {
  if (!table.has(slot)) return;
  Ints list = table.ints(slot);
  for (std::int64_t& each : list) each = each < 0 ? each : numbers[each];
  table.set_ints(slot, list);
}

/// Calls `visit` with each slot, outside a list, that holds the number of a buffer.
template <class Visit>
void for_each_buffer_use(Table& model, Visit visit) {
  for (Table& graph : model.edit(slots::Model::subgraphs)) {
    for (Table& tensor : graph.edit(slots::SubGraph::tensors)) visit(tensor, slots::Tensor::buffer);
  }
  for (Table& entry : model.edit(slots::Model::metadata)) visit(entry, slots::Metadata::buffer);
}

}  // namespace

Editor::Editor(const SharedBytes& bytes) : file_(parse_file(bytes)), names_(0) {
  Table& model = file_.model;
  if (model.tables(slots::Model::buffers).empty()) model.add(slots::Model::buffers);
  was_idle_buffer_.assign(model.tables(slots::Model::buffers).size(), true);
  for_each_buffer_use(
      model, [&](const Table& user, int slot) { was_idle_buffer_[user.number(slot)] = false; });
  for (std::int64_t k = 0; k < std::ssize(was_idle_buffer_); ++k) {
    const std::string_view data = buffer_data(model, k).view;
    buffers_.try_emplace({data.data(), data.size()}, k);
  }
  old_operators_ = std::move(subgraph().at(slots::SubGraph::operators).tables);
  tensors_ = old_tensors_ = std::move(subgraph().at(slots::SubGraph::tensors).tables);
  for (const Table& tensor : old_tensors_)
    names_.claim(tensor.bytes(slots::Tensor::name), "tensor");
}

const Table* Editor::old_operator(std::int64_t index) const {
  return index >= 0 && index < std::ssize(old_operators_) ? &old_operators_[index] : nullptr;
}

const Table* Editor::old_tensor(std::int64_t index) const {
  return index >= 0 && index < std::ssize(old_tensors_) ? &old_tensors_[index] : nullptr;
}

Table Editor::blank_tensor() const {
  return {main_subgraph(file_.model).schema->child(slots::SubGraph::tensors)};
}

Table Editor::blank_operator() const {
  return {main_subgraph(file_.model).schema->child(slots::SubGraph::operators)};
}

std::int64_t Editor::add_tensor(Table tensor, std::string_view name) {
  tensor.set_bytes(slots::Tensor::name, std::string(names_.claim(name, "untwist")));
  tensors_.push_back(std::move(tensor));
  return std::ssize(tensors_) - 1;
}

std::int64_t Editor::add_list(const Ints& numbers, const Ints& sizes) {
  const auto [entry, is_new] = lists_.try_emplace({numbers, sizes});
  if (!is_new) return entry->second;
  const TensorPtr data = make_integers(DType::i32, sizes, numbers);
  Table tensor = blank_tensor();
  tensor.set_ints(slots::Tensor::shape, sizes);
  tensor.set(slots::Tensor::type, tensor_type(DType::i32));
  tensor.set(slots::Tensor::buffer, buffer_for({as_chars(data->bytes), data->owner}));
  tensor.set(slots::Tensor::has_rank, 1);
  return entry->second = add_tensor(std::move(tensor), "list");
}

std::int64_t Editor::buffer_for(const SharedBytes& bytes, std::int64_t like) {
  const auto buffers = file_.model.tables(slots::Model::buffers);
  const std::pair key(bytes.view.empty() ? nullptr : bytes.view.data(), bytes.view.size());
  const auto [entry, is_new] = buffers_.try_emplace(key, std::ssize(buffers));
  if (!is_new) return entry->second;
  const bool is_outside = !buffers[like].bytes(slots::Buffer::offset).empty();
  Table& buffer = file_.model.add(slots::Model::buffers);
  if (!bytes.view.empty())
    buffer.at(is_outside ? slots::Buffer::offset : slots::Buffer::data).bytes = bytes;
  if (!bytes.view.empty() && is_outside) buffer.set(slots::Buffer::size, std::ssize(bytes.view));
  return entry->second;
}

void Editor::keep_operator(Table op, const Ints& inputs, const Ints& outputs) {
  op.set_ints(slots::Operator::inputs, inputs);
  op.set_ints(slots::Operator::outputs, outputs);
  operators_.push_back(std::move(op));
  has_effect_.push_back(true);
}

std::int64_t Editor::code_for(int builtin, std::int64_t version) {
  using Code = slots::OperatorCode;
  const auto codes = file_.model.tables(slots::Model::operator_codes);
  for (std::int64_t k = 0; k < std::ssize(codes); ++k) {
    if (code_of(codes[k]) == builtin && codes[k].number(Code::version, 1) == version) return k;
  }
  constexpr int kSeeTheOtherField = 127;
  Table& code = file_.model.add(slots::Model::operator_codes);
  code.set(Code::deprecated_builtin_code, std::min(builtin, kSeeTheOtherField));
  code.set(Code::builtin_code, builtin);
  code.set(Code::version, version);
  return std::ssize(codes);
}

void Editor::add_operator(Table op, const Builtin& builtin, Version needed, const Table* source,
                          const Ints& inputs, const Ints& outputs) {
  const std::int64_t had = source == nullptr ? 0 : version_of(file_.model, *source);
  if (needed.number > had) release_ = std::max(release_, release_numbers(needed.release));
  op.set(slots::Operator::opcode_index,
         code_for(builtin_code(builtin.name), std::max(had, needed.number)));
  keep_operator(std::move(op), inputs, outputs);
  has_effect_.back() = false;
}

void Editor::set_metadata(std::string_view name, std::string text) {
  const std::int64_t buffer = buffer_for(SharedBytes::own(std::move(text)));
  const auto entries = file_.model.edit(slots::Model::metadata);
  const auto found = std::ranges::find(
      entries, name, [](const Table& each) { return each.bytes(slots::Metadata::name); });
  Table& entry = found == entries.end() ? file_.model.add(slots::Model::metadata) : *found;
  entry.set_bytes(slots::Metadata::name, std::string(name));
  entry.set(slots::Metadata::buffer, buffer);
}

void Editor::require_release() {
  constexpr std::string_view kName = "min_runtime_version";
  for (const Table& entry : file_.model.tables(slots::Model::metadata)) {
    if (entry.bytes(slots::Metadata::name) != kName) continue;
    const std::string_view old =
        buffer_data(file_.model, entry.number(slots::Metadata::buffer)).view;
    if (release_ <= release_numbers(old)) return;
    std::string text = fmt::format("{}.{}.{}", release_[0], release_[1], release_[2]);
    text.resize(std::max(text.size(), old.size()));
    return set_metadata(kName, std::move(text));
  }
}

/// Returns which tensors the operators that stay, or the subgraph itself, refer to.
std::vector<bool> Editor::drop_unread_operators(const Ints& inputs, const Ints& outputs) {
  std::vector<bool> used(tensors_.size());
  const auto use = [&](const Ints& list) {
    for (const std::int64_t tensor : list) {
      if (tensor >= 0) used[tensor] = true;
    }
  };
  use(outputs);
  std::vector<bool> needed = has_effect_;
  for (std::size_t k = operators_.size(); k-- > 0;) {
    const Ints results = operators_[k].ints(slots::Operator::outputs);
    needed[k] = needed[k] || std::ranges::any_of(
                                 results, [&](std::int64_t tensor) { return bool(used[tensor]); });
    if (!needed[k]) continue;
    use(results);
    use(operators_[k].ints(slots::Operator::inputs));
    use(operators_[k].ints(slots::Operator::intermediates));
  }
  use(inputs);
  compact(operators_, needed);
  return used;
}

void Editor::renumber_tensors(std::vector<bool> used) {
  for (const Table& tensor : tensors_) {
    for_each_parameter_tensor(tensor, [&](const Table& details, int slot) {
      if (details.number(slot) >= 0) used[details.number(slot)] = true;
    });
  }
  const Ints numbers = compact(tensors_, used);
  for (Table& tensor : tensors_) {
    for_each_parameter_tensor(tensor,
                              [&](Table& details, int slot) { renumber(details, slot, numbers); });
  }
  for (Table& op : operators_) {
    for (const int slot :
         {slots::Operator::inputs, slots::Operator::outputs, slots::Operator::intermediates}) {
      renumber_list(op, slot, numbers);
    }
  }
  renumber_list(subgraph(), slots::SubGraph::inputs, numbers);
  renumber_list(subgraph(), slots::SubGraph::outputs, numbers);
  for (Table& signature : file_.model.edit(slots::Model::signature_defs)) {
    if (signature.number(slots::SignatureDef::subgraph_index) != 0) continue;
    for (const int side : {slots::SignatureDef::inputs, slots::SignatureDef::outputs}) {
      for (Table& entry : signature.edit(side))
        renumber(entry, slots::TensorMap::tensor_index, numbers);
    }
  }
}

void Editor::renumber_buffers() {
  Table& model = file_.model;
  std::vector<bool> used = was_idle_buffer_;
  used.resize(model.tables(slots::Model::buffers).size());
  used[0] = true;  // Readers take buffer 0 for "no data".
  for_each_buffer_use(model, [&](const Table& user, int slot) { used[user.number(slot)] = true; });
  for (const std::int64_t buffer : model.ints(slots::Model::metadata_buffer)) used[buffer] = true;
  const Ints numbers = compact(model.at(slots::Model::buffers).tables, used);
  for_each_buffer_use(model, [&](Table& user, int slot) { renumber(user, slot, numbers); });
  renumber_list(model, slots::Model::metadata_buffer, numbers);
}

void Editor::renumber_codes() {
  const auto for_each_operator = [&](auto visit) {
    for (Table& graph : file_.model.edit(slots::Model::subgraphs)) {
      for (Table& op : graph.edit(slots::SubGraph::operators)) visit(op);
    }
  };
  std::vector<Table>& codes = file_.model.at(slots::Model::operator_codes).tables;
  std::vector<bool> used(codes.size());
  for_each_operator(
      [&](const Table& op) { used[op.number(slots::Operator::opcode_index)] = true; });
  const Ints numbers = compact(codes, used);
  for_each_operator([&](Table& op) { renumber(op, slots::Operator::opcode_index, numbers); });
}

Rope Editor::finish(const Ints& inputs, const Ints& outputs,
                    const std::vector<std::pair<std::string, std::string>>& metadata) {
  if (file_.model.has(slots::Model::metadata)) {
    std::erase_if(file_.model.at(slots::Model::metadata).tables, [](const Table& entry) {
      return entry.bytes(slots::Metadata::name).starts_with(kOwnMetadata);
    });
  }
  for (const auto& [name, text] : metadata) set_metadata(name, text);
  require_release();
  subgraph().set_ints(slots::SubGraph::inputs, inputs);
  subgraph().set_ints(slots::SubGraph::outputs, outputs);
  renumber_tensors(drop_unread_operators(inputs, outputs));
  subgraph().at(slots::SubGraph::tensors).tables = std::move(tensors_);
  subgraph().at(slots::SubGraph::operators).tables = std::move(operators_);
  renumber_buffers();
  renumber_codes();
  return encode_file(file_);
}

}  // namespace untwist::tflite
