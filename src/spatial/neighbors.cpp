#include "spatial/neighbors.h"

#include <cmath>
#include <numeric>

#include "runtime/message.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "neighbors";

/// On uniform points, the worst case for a tree, it wins once a cloud has 2^(dims + 6) points.
bool suits_trees(const SearchJob& job) {
  double pairs = 0;
  for (std::int64_t cloud = 0; cloud < job.points.count(); ++cloud) {
    pairs += static_cast<double>(job.points.size(cloud) * job.queries.size(cloud));
  }
  const double typical_size = pairs / static_cast<double>(job.queries.points());
  return job.points.dims <= 4 ||
         std::log2(typical_size) >= static_cast<double>(job.points.dims + 6);
}

/// Without `queries`, the points are their own.
void search_and_write(Clouds points, std::optional<Clouds> queries, const Search& search,
                      GraphForm form, const Result& pairs, Executor& executor) {
  double squared_radius = 2 * search.radius;
  if (search.cosine) {
    project_to_sphere(points, queries ? &*queries : nullptr, executor);
  } else {
    const double radius =
        search.radius * (queries ? rescale({&points, &*queries}) : rescale({&points}));
    squared_radius = std::max(radius * radius, radius > 0 ? 0x1p-1074 : 0);
  }
  const Clouds& askers = queries ? *queries : points;
  std::vector<std::int64_t> own_rows(form.loops ? 0 : askers.points());
  std::iota(own_rows.begin(), own_rows.end(), 0);
  const SearchJob job = {kOp, points, askers, search.most, squared_radius, own_rows};
  Found found(job.queries.points());
  run_search(job, search.method, found, executor);
  write_pairs(found, executor, [&](std::int64_t count) {
    std::int64_t* ends = pairs.allocate(2 * count);
    return [of_queries = form.outward ? ends : ends + count,
            of_points = form.outward ? ends + count : ends](auto position, auto query, auto point) {
      of_queries[position] = query;
      of_points[position] = point;
    };
  });
}

void search_two_sets(const Points& points, const Points& queries, const Search& search,
                     bool finds_own_row, const Result& pairs, Executor& executor) {
  check_search(kOp, search);
  const Input& x = points.coordinates;
  const Input& y = queries.coordinates;
  require(x.width == y.width, kOp, ": x has ", x.width, " coordinates, but y has ", y.width);
  const std::int64_t count =
      std::max(count_clouds(points, executor), count_clouds(queries, executor));
  require(count == 1 || (points.batch && queries.batch), kOp,
          ": there are several clouds, so both x and y need a batch");
  Clouds clouds = read_clouds(kOp, "x", points, count, executor);
  const auto batch_of = [](const Points& given) {
    const Indices batch = given.batch.value_or(Indices());
    return std::tuple(batch.data(), batch.size(), batch.is_wide());
  };
  std::optional<Clouds> separate;
  if (x.data != y.data || x.rows != y.rows || x.dtype != y.dtype ||
      batch_of(points) != batch_of(queries) || (search.cosine && has_zero_vector(clouds))) {
    separate = read_clouds(kOp, "y", queries, count, executor);
  }
  search_and_write(std::move(clouds), std::move(separate), search,
                   {.loops = finds_own_row, .outward = true}, pairs, executor);
}

}  // namespace

void check_search(std::string_view op, const Search& search) {
  require(search.most >= 0, op, ": the number of neighbours is ", search.most,
          ", but it must not be negative");
  require(search.radius >= 0, op, ": r is ", search.radius, ", but it must be 0 or more");
}

void run_search(const SearchJob& job, SearchMethod method, Found& found, Executor& executor) {
  if (job.most == 0 || job.queries.points() == 0) return;
  if (std::isinf(job.squared_radius)) {
    double pairs = 0;
    for (std::int64_t cloud = 0; cloud < job.points.count(); ++cloud) {
      pairs += static_cast<double>(job.wanted(cloud) * job.queries.size(cloud));
    }
    require_memory(job.op, 20 * pairs);
  }
  if (method == SearchMethod::automatic ? suits_trees(job) : method == SearchMethod::tree) {
    search_trees(job, found, executor);
  } else {
    search_by_brute_force(job, found, executor);
  }
}

void find_neighbors(const Points& points, const Points& queries, const Search& search,
                    const Result& pairs, Executor& executor) {
  search_two_sets(points, queries, search, true, pairs, executor);
}

void find_other_neighbors(const Points& points, const Points& queries, const Search& search,
                          const Result& pairs, Executor& executor) {
  search_two_sets(points, queries, search, false, pairs, executor);
}

void neighbor_graph(const Points& points, const Search& search, GraphForm form, const Result& edges,
                    Executor& executor) {
  check_search(kOp, search);
  const std::int64_t count = count_clouds(points, executor);
  Clouds clouds = read_clouds(kOp, "x", points, count, executor);
  std::optional<Clouds> separate;
  if (search.cosine && has_zero_vector(clouds)) {
    separate = read_clouds(kOp, "x", points, count, executor);
  }
  search_and_write(std::move(clouds), std::move(separate), search, form, edges, executor);
}

}  // namespace edgewise
