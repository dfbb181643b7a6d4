// The whole C++ API.
#pragma once

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "edgewise/isa.h"
#include "edgewise/reduce.h"
#include "edgewise/sort.h"
#include "edgewise/spmm.h"
