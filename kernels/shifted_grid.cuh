// The spread data are sums of interpolation weights, held as integers so that their order does not matter.
#pragma once

constexpr float GRID_UNIT = 1 << 24;
