// The content of a file to be written, which refers to large data instead of copying it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/formats/files/input_file.hpp"

namespace untwist {

class Rope {
 public:
  /// Bytes that stand before text()[position].
  struct Insert {
    std::size_t position;
    SharedBytes bytes;
  };

  Rope() = default;
  explicit Rope(std::string text) : text_(std::move(text)) {}

  /// The bytes that the rope holds itself. Append to it freely.
  std::string& text() { return text_; }
  const std::string& text() const { return text_; }
  std::uint64_t size() const { return text_.size() + inserted_; }

  void append(SharedBytes bytes) {
    constexpr std::size_t kWorthAReference = 1024;
    if (bytes.view.size() < kWorthAReference) {
      text_ += bytes.view;
      return;
    }
    inserted_ += bytes.view.size();
    inserts_.push_back({text_.size(), std::move(bytes)});
  }

  void append(const Rope& other) {
    for (const Insert& insert : other.inserts_) {
      inserts_.push_back({text_.size() + insert.position, insert.bytes});
    }
    inserted_ += other.inserted_;
    text_ += other.text_;
  }

  /// Calls `visit` with each stretch of bytes, in order.
  template <class Visit>
  void for_each(Visit visit) const {
    const std::string_view text = text_;
    std::size_t done = 0;
    for (const Insert& insert : inserts_) {
      visit(SharedBytes{text.substr(done, insert.position - done)});
      visit(insert.bytes);
      done = insert.position;
    }
    visit(SharedBytes{text.substr(done)});
  }

  std::string flatten() const {
    std::string all;
    all.reserve(size());
    for_each([&](const SharedBytes& bytes) { all += bytes.view; });
    return all;
  }

 private:
  std::string text_;
  std::vector<Insert> inserts_;
  std::uint64_t inserted_ = 0;
};

}  // namespace untwist
