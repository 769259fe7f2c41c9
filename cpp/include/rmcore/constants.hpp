// Short names for the limits of a floating-point type.
#pragma once

#include <limits>

#include "rmcore/requirements.hpp"

namespace rmcore::detail {

template <class T = double>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
template <class T = double>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T = double>
inline constexpr T epsilon = std::numeric_limits<T>::epsilon();

}  // namespace rmcore::detail
