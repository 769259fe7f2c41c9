// A solver's fields as text, for C++ callers: a heading, a line for each field, and a checksum.
// Each number is its 64 bits in hexadecimal, so that it comes back exactly in any locale.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "rmcore/requirements.hpp"

namespace rmcore::detail {

inline constexpr std::string_view text_heading = "rmcore.solve";
inline constexpr std::uint64_t text_version = 2;

/// Changes with any one word, and with their order.
struct Checksum {
  std::uint64_t value = 0;

  void add(std::uint64_t word) { value = std::rotl(value ^ word, 23) * 0x9e3779b97f4a7c15; }
};

class TextWriter {
 public:
  TextWriter() : text_(text_heading) { put(text_version); }

  template <class Field>
  void operator()(const char* name, const Field& field) {
    text_.append("\n").append(name);
    write(field);
  }

  [[nodiscard]] std::string finish() {
    (*this)("checksum", std::uint64_t{checksum_.value});
    return text_ + "\n";
  }

 private:
  void write(bool value) { put(value ? 1 : 0); }
  void write(std::uint64_t value) { put(value); }
  void write(double value) { put(std::bit_cast<std::uint64_t>(value)); }
  void write(const std::vector<double>& values) {
    put(values.size());
    for (const double value : values) write(value);
  }

  void put(std::uint64_t word) {
    std::array<char, 16> digits{};
    const auto end = std::to_chars(digits.data(), digits.data() + digits.size(), word, 16).ptr;
    text_.append(" ").append(digits.data(), end);
    checksum_.add(word);
  }

  std::string text_;
  Checksum checksum_;
};

class TextReader {
 public:
  explicit TextReader(std::string_view text) : rest_(text) {
    sound_ = token() == text_heading;
    sound_ = take() == text_version && sound_;
  }

  template <class Field>
  void operator()(const char* name, Field& field) {
    sound_ = sound_ && token() == name;
    read(field);
  }

  /// Call it once, after the last field.
  [[nodiscard]] bool sound() {
    const std::uint64_t expected = checksum_.value;
    std::uint64_t found = 0;
    (*this)("checksum", found);
    return sound_ && found == expected;
  }

 private:
  void read(bool& value) { value = take() != 0; }
  void read(std::uint64_t& value) { value = take(); }
  void read(double& value) { value = std::bit_cast<double>(take()); }
  void read(std::vector<double>& values) {
    values.clear();
    for (std::uint64_t left = take(); left > 0 && sound_; --left) read(values.emplace_back());
  }

  std::string_view token() {
    constexpr std::string_view blanks = " \r\n";
    rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks), rest_.size()));
    const std::string_view word = rest_.substr(0, rest_.find_first_of(blanks));
    rest_.remove_prefix(word.size());
    return word;
  }

  std::uint64_t take() {
    const std::string_view digits = token();
    const char* const end = digits.data() + digits.size();
    std::uint64_t word = 0;
    sound_ = sound_ && !digits.empty() && std::from_chars(&digits[0], end, word, 16).ptr == end;
    checksum_.add(word);
    return word;
  }

  std::string_view rest_;
  Checksum checksum_;
  bool sound_ = true;
};

}  // namespace rmcore::detail
