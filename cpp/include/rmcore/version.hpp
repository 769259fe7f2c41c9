// The one source of the version: CMake and the Python package both read it from here.
#pragma once

#define RMCORE_VERSION "0.2.0"
