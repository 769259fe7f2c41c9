// The range in which a target may be evaluated.
#pragma once

#include "rmcore/constants.hpp"

namespace rmcore {

/// An infinity leaves that side open.
template <class T = double>
struct Bounds {
  T low = -detail::infinity<T>;
  T high = detail::infinity<T>;
};

}  // namespace rmcore
