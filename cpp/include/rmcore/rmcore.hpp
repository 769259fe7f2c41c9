// All of rmcore. Each of these headers can also be included alone.
#pragma once

#include "rmcore/calibrate.hpp"
#include "rmcore/mean.hpp"
#include "rmcore/mean_batch.hpp"
#include "rmcore/newton.hpp"
#include "rmcore/newton/batch.hpp"
#include "rmcore/newton/block.hpp"
#include "rmcore/robbins_monro.hpp"
#include "rmcore/robbins_monro_batch.hpp"
#include "rmcore/running_mean.hpp"
#include "rmcore/solver.hpp"
#include "rmcore/system_solver.hpp"
#include "rmcore/version.hpp"
