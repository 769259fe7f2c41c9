// The range in which a target may be evaluated.
#pragma once

#include <limits>

namespace rmcore {

/// An infinity leaves that side open.
template <class T = double>
struct Bounds {
  T low = -std::numeric_limits<T>::infinity();
  T high = std::numeric_limits<T>::infinity();
};

}  // namespace rmcore
