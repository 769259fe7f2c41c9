// Which problem each position of a block holds, and those problems' params in the same order.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "rmcore/column.hpp"
#include "rmcore/newton/order.hpp"

namespace rmcore::newton_detail {

class Roster {
 public:
  /// `rows` has room for a row of each of the params, `stride` apart.
  Roster(std::span<const Column> params, double* rows, std::size_t stride)
      : params_(params), rows_(rows), stride_(stride) {}

  /// Lists `count` problems from `first` on: by their `starts`, unless those are null.
  void begin(std::size_t first, std::size_t count, const double* starts) {
    first_ = first;
    size_ = count;
    problems_.clear();
    if (starts != nullptr) order_by_start({starts + first, count}, first, problems_);
    gather_params(0);
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const double* rows() const { return rows_; }

  [[nodiscard]] std::size_t problem(std::size_t position) const {
    return problems_.empty() ? first_ + position : problems_[position];
  }

  /// Writes the values that belong to the positions from `first` up to `end`.
  void gather(Column values, std::size_t first, std::size_t end, double* to) const {
    if (values.each == nullptr) return void(std::fill_n(to, end - first, values.shared));
    if (problems_.empty()) return void(std::copy_n(values.each + first_ + first, end - first, to));
    for (const std::size_t own : std::span(problems_).subspan(first, end - first)) {
      *to++ = values.each[own];
    }
  }

  void keep_first(std::size_t count) {
    size_ = count;
    if (!problems_.empty()) problems_.resize(count);
  }

  void append(std::size_t own) {
    spell_out();
    problems_.push_back(own);
    gather_params(size_++);
  }

  /// Calls `leave(position)` wherever `ended` is not zero, and fills those places from the far end
  /// with `move(from, to)`. Which have ended is hard to guess, so they are listed without a branch.
  template <class Leave, class Move>
  void close_ranks(const double* ended, const Leave& leave, const Move& move) {
    spell_out();
    listed_.resize(size_ + 1);
    const auto list = [ended](std::size_t* to, std::size_t first, std::size_t end, bool wanted) {
      std::size_t count = 0;
      for (std::size_t position = first; position < end; ++position) {
        to[count] = position;
        count += static_cast<std::size_t>((std::abs(ended[position]) > 0) == wanted);
      }
      return std::span<const std::size_t>(to, count);
    };
    const auto holes = list(listed_.data(), 0, size_, true);
    const auto movers = list(listed_.data() + holes.size(), size_ - holes.size(), size_, false);
    for (const std::size_t position : holes) leave(position);
    for (std::size_t i = 0; i < movers.size(); ++i) move(movers[i], holes[i]);
    const auto fill_holes = [&](auto* row) {
      for (std::size_t i = 0; i < movers.size(); ++i) row[holes[i]] = row[movers[i]];
    };
    fill_holes(problems_.data());
    for (std::size_t row = 0; row < params_.size(); ++row) fill_holes(rows_ + row * stride_);
    keep_first(size_ - holes.size());
  }

 private:
  void spell_out() {
    if (!problems_.empty()) return;
    problems_.resize(size_);
    std::iota(problems_.begin(), problems_.end(), first_);
  }

  void gather_params(std::size_t first) const {
    for (std::size_t row = 0; row < params_.size(); ++row) {
      gather(params_[row], first, size_, rows_ + row * stride_ + first);
    }
  }

  std::span<const Column> params_;
  double* rows_;
  std::size_t stride_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  std::vector<std::size_t> problems_;  // empty while they are in order from first_
  std::vector<std::size_t> listed_;
};

}  // namespace rmcore::newton_detail
