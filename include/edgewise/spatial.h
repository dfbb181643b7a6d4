// Exact neighbour search and downsampling of point clouds. Distances are taken in double precision,
// and equal ones are ranked by row.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/result.h"

namespace edgewise {

struct Points {
  /// A finite float32 or float64 row for each point.
  Input coordinates;
  /// Each point's cloud, in any order. Without it there is one cloud.
  std::optional<Indices> batch = {};
};

enum class SearchMethod : std::uint8_t { automatic, tree, brute_force };

struct Search {
  /// The most neighbours of one query. The nearest are kept.
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  /// Neighbours are strictly closer than this.
  double radius = std::numeric_limits<double>::infinity();
  /// The distance is one less the cosine. A zero vector is at distance 1 from every point.
  bool cosine = false;
  /// It never changes the result.
  SearchMethod method = SearchMethod::automatic;
};

/// `pairs` receives each pair's query, and then each pair's point. Pairs are sorted by query, and
/// then nearest first.
void find_neighbors(const Points& points, const Points& queries, const Search& search,
                    const Result& pairs, Executor& executor = default_executor());

/// The same, except that a query never finds the point whose row has its own number. That point
/// does not count towards `search.most`.
void find_other_neighbors(const Points& points, const Points& queries, const Search& search,
                          const Result& pairs, Executor& executor = default_executor());

struct GraphForm {
  bool loops = false;
  /// Edges lead from a point to its neighbours, rather than into it.
  bool outward = false;
};

/// Links each point with its neighbours. `edges` receives the sources, and then the targets.
void neighbor_graph(const Points& points, const Search& search, GraphForm form, const Result& edges,
                    Executor& executor = default_executor());

/// `cells` holds a square matrix for each cloud, whose rows are the lattice vectors, and `periodic`
/// a flag for each of those rows. There are at most three dimensions.
struct Lattices {
  std::span<const double> cells;
  std::span<const bool> periodic;
};

/// Like `neighbor_graph`, among all periodic images. `shifts` receives a row for each edge, such
/// that the edge spans points[source] + shift * cell - points[target].
void periodic_graph(const Points& points, const Lattices& lattices, const Search& search,
                    GraphForm form, const Result& edges, const Result& shifts,
                    Executor& executor = default_executor());

/// Farthest-point sampling of counts[c] distinct points of each cloud c, or all that it has. It
/// starts at a random point, or without a seed at the first. `rows` receives them cloud by cloud.
void farthest_points(const Points& points, std::span<const std::int64_t> counts,
                     std::optional<std::uint64_t> seed, const Result& rows,
                     Executor& executor = default_executor());

/// An entry for each dimension. An empty `start` or `end` stands for the points' own bounds.
struct Grid {
  std::span<const double> size;
  std::span<const double> start = {};
  std::span<const double> end = {};
  /// The significant bits, from 2 to 53, kept of `point - start`, and of that over `size`. With 24,
  /// cells are those of float arithmetic, where 1 / 0.1f is 10 and not just below it.
  int difference_bits = 53;
  int quotient_bits = 53;
};

/// Numbers each point's cell, with the first dimension running fastest and the cloud slowest. The
/// grid grows by whole cells to hold any points outside it.
void voxel_ids(const Points& points, const Grid& grid, std::int64_t* ids,
               Executor& executor = default_executor());

}  // namespace edgewise
