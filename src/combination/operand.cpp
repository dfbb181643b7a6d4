#include "combination/operand.h"

#include <numeric>

namespace edgewise::combination {
namespace {

/// A row with more edges is summed beforehand, in the same pieces as SpMM's.
constexpr std::int64_t kHubEdges = kPieceEdges;

/// Whether SpMM would find so many more sources in the cache, by its panels or its order of the
/// rows, that storing the sums is repaid. They have the same bits either way.
bool spmm_is_faster(const Graph& graph, const Input& x, Executor& executor) {
  constexpr std::int64_t kReadsOfEachRow = 24;
  const std::int64_t cache = last_level_cache_bytes();
  const std::int64_t bytes = x.rows * x.row_bytes();
  if (x.row_bytes() <= kCacheLine || bytes <= cache / 2) return false;
  const bool has_panels = bytes > cache && x.rows * kCacheLine <= cache / 2;
  return (has_panels && graph.num_edges() >= kReadsOfEachRow * x.rows) ||
         Walk::of(graph, RowOrder::by_community, executor).order == RowOrder::by_community;
}

template <typename T>
const T* values_of(const std::optional<Input>& array) {
  return array ? static_cast<const T*>(array->data) : nullptr;
}

}  // namespace

template <typename T>
Operand<T>::Operand(const Term& term, std::int64_t rows, Executor& executor)
    : term_(term), rows_(rows) {
  if (!term.neighbours) return;
  const Graph& graph = term.neighbours->graph;
  offsets_ = all_offsets_ = graph.offsets(executor);
  sources_ = static_cast<const std::int32_t*>(graph.sorted_sources(executor).data());
  const std::optional<Input>& weight = term.neighbours->weight;
  const std::optional<Input>& scale = term.neighbours->scales.source;
  if (!term.live && spmm_is_faster(graph, term.x, executor)) {
    all_sums_ = Buffer<T>(rows * term.x.width);
    spmm(graph, term.x, Reduce::sum, Output(all_sums_.data(), rows, term.x.width),
         {.weight = weight, .scales = {scale}}, executor);
    return;
  }
  // Scales that the gathered rows would push out of the cache are better read in the edges' order.
  const bool folds_scale =
      scale && !term.live && scale->rows * scale->row_bytes() > second_level_cache_bytes() / 4;
  if (weight || folds_scale) {
    sorted_weights_ = std::make_unique<WalkWeights>(
        graph, Walk::of(graph, RowOrder::by_id, executor), weight,
        NodeScales{folds_scale ? scale : std::nullopt}, term.x.width, executor);
    weights_ = static_cast<const T*>(sorted_weights_->sorted().data);
  }
  if (!folds_scale) source_scale_ = values_of<T>(scale);
  if (term.live) keep_live_edges(executor);

  if (num_edges() > kHubEdges && term.x.width > 0) sum_hubs(executor);
}

template <typename T>
void Operand<T>::keep_live_edges(Executor& executor) {
  const std::uint8_t* const live = term_.live->data();
  const std::int32_t* const sources = sources_;
  const std::int64_t edges = num_edges();
  // Tasks are cut by edges, with no loop over rows to mispredict.
  const std::int64_t tasks = edges / kGrain + 1;
  std::vector<std::int64_t> starts(tasks + 1);
  const Buffer<std::uint16_t> before(edges + 1);  // the live edges before each, in its task
  static_assert(kGrain < 1 << 16);
  parallel_each(executor, tasks, [&](std::int64_t task) {
    const Range part = nth_piece(task, kGrain, edges);
    std::uint16_t* const counts = before.data();
    std::int64_t count = 0;
    for (std::int64_t edge = part.begin; edge < part.end; ++edge) {
      counts[edge] = static_cast<std::uint16_t>(count);
      count += live[sources[edge]] != 0 ? 1 : 0;
    }
    if (task == tasks - 1) counts[edges] = static_cast<std::uint16_t>(count);
    starts[task + 1] = count;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  live_sources_ = IndexArray(starts.back(), false);
  auto* const live_sources =
      static_cast<std::int32_t*>(const_cast<void*>(live_sources_.view().data()));
  if (weights_) live_weights_ = Buffer<T>(starts.back());
  parallel_each(executor, tasks, [&](std::int64_t task) {
    // An edge that is not live is overwritten by the next, so the copy ends at the last live one.
    const auto copy = [&](const auto* from, auto* to) {
      const Range part = nth_piece(task, kGrain, edges);
      const std::int64_t count = starts[task + 1] - starts[task];
      for (std::int64_t edge = part.begin; edge < part.end && before[edge] < count; ++edge) {
        to[starts[task] + before[edge]] = from[edge];
      }
    };
    copy(sources, live_sources);
    if (weights_) copy(weights_, live_weights_.data());
  });
  live_offsets_ = Buffer<std::int64_t>(rows_ + 1);
  parallel_each(executor, rows_ + 1, kGrain, [&](std::int64_t row) {
    live_offsets_[row] = starts[offsets_[row] / kGrain] + before[offsets_[row]];
  });
  offsets_ = {live_offsets_.data(), offsets_.size()};
  sources_ = live_sources;
  weights_ = live_weights_.data();
}

template <typename T>
void Operand<T>::sum_hubs(Executor& executor) {
  std::vector<Range> pieces;
  // Every hub holds one of these edges.
  for (std::int64_t edge = 0; edge < num_edges(); edge += kHubEdges) {
    const std::int64_t row = std::ranges::upper_bound(offsets_, edge) - offsets_.begin() - 1;
    const Range own = {offsets_[row], offsets_[row + 1]};
    if (own.size() <= kHubEdges || (!hubs_.empty() && hubs_.back() == row)) continue;
    hubs_.push_back(row);
    first_pieces_.push_back(std::ssize(pieces));
    for (std::int64_t begin = own.begin; begin < own.end; begin += kHubEdges) {
      pieces.push_back({begin, std::min(own.end, begin + kHubEdges)});
    }
  }
  first_pieces_.push_back(std::ssize(pieces));
  const std::int64_t width = term_.x.width;
  pieces_ = Buffer<T>(std::ssize(pieces) * width);
  parallel_each(executor, std::ssize(pieces), [&](std::int64_t piece) {
    const T one = 1;
    const std::int32_t place = 0;
    cpu::NeighbourSumArgs<T> args = sum_args();
    args.rows = 1;
    args.begins = &pieces[piece].begin;
    args.ends = &pieces[piece].end;
    args.factors = &one;
    args.places = &place;
    args.out = &pieces_[piece * width];
    kernels_of<T>().sum_neighbours(args);
  });
  parallel_each(executor, std::ssize(hubs_), grain_for(4 * width), [&](std::int64_t hub) {
    T* const total = &pieces_[first_pieces_[hub] * width];
    for (std::int64_t piece = first_pieces_[hub] + 1; piece < first_pieces_[hub + 1]; ++piece) {
      std::transform(total, total + width, &pieces_[piece * width], total, std::plus());
    }
  });
}

template <typename T>
cpu::NeighbourSumArgs<T> Operand<T>::sum_args() const {
  return {.sources = sources_,
          .weights = weights_,
          .source_scale = source_scale_,
          .x = row_of<T>(term_.x, 0),
          .width = term_.x.width};
}

template <typename T>
std::int64_t Operand<T>::scratch_size() const {
  return term_.neighbours ? kBlockRows * padded_stride<T>(term_.x.width) : 0;
}

template <typename T>
void Operand<T>::read(Range block, T* scratch, BlockRows<T>& out) const {
  out.count = 0;
  if (term_.x.width == 0) return;
  term_.neighbours ? aggregate(block, scratch, out) : pick(block, out);
}

template <typename T>
void Operand<T>::pick(Range block, BlockRows<T>& out) const {
  const Places& places = term_.places;
  const bool spreads = places && term_.spreads;
  Range items = {block.begin, places ? block.end : std::min(block.end, term_.x.rows)};
  if (spreads) {
    items.begin = std::ranges::lower_bound(*places, block.begin) - places->begin();
    items.end = std::min(term_.x.rows, items.begin + kBlockRows);
  }
  int count = 0;
  for (std::int64_t i = items.begin; i < items.end; ++i) {
    const std::int64_t from = spreads ? i : place_of(places, i);
    const std::int64_t to = spreads ? (*places)[i] : i;
    if (to >= block.end) break;
    out.places[count] = static_cast<std::int32_t>(to - block.begin);
    out.rows[count] = row_of<T>(term_.x, from);
    count += !term_.live || (*term_.live)[from] != 0 ? 1 : 0;
  }
  out.count = count;
}

template <typename T>
void Operand<T>::aggregate(Range block, T* scratch, BlockRows<T>& out) const {
  const std::int64_t width = term_.x.width;
  const std::int64_t stride = padded_stride<T>(width);
  const T* const target_scale = values_of<T>(term_.neighbours->scales.target);
  ForEachRow<std::int64_t> begins;
  ForEachRow<std::int64_t> ends;
  ForEachRow<T> factors;
  int count = 0;
  for (std::int64_t row = block.begin; row < block.end; ++row) {
    begins[count] = offsets_[row];
    ends[count] = offsets_[row + 1] - offsets_[row] > kHubEdges ? offsets_[row] : offsets_[row + 1];
    out.places[count] = static_cast<std::int32_t>(row - block.begin);
    count += offsets_[row] < offsets_[row + 1] ? 1 : 0;
  }
  for (int i = 0; i < count; ++i) {
    const std::int64_t row = block.begin + out.places[i];
    factors[i] = target_scale ? target_scale[row] : 1;
    if (term_.neighbours->averages) {
      factors[i] /= static_cast<T>(all_offsets_[row + 1] - all_offsets_[row]);
    }
    out.rows[i] = scratch + out.places[i] * stride;
  }
  out.count = count;
  const auto take = [&](int i, const T* total) {
    T* const to = scratch + out.places[i] * stride;
    for (std::int64_t k = 0; k < width; ++k) to[k] = total[k] * factors[i];
  };
  if (all_sums_.size() > 0) {
    for (int i = 0; i < count; ++i) take(i, &all_sums_[(block.begin + out.places[i]) * width]);
    return;
  }
  cpu::NeighbourSumArgs<T> args = sum_args();
  args.rows = count;
  args.begins = begins.data();
  args.ends = ends.data();
  args.factors = factors.data();
  args.out = scratch;
  args.out_stride = stride;
  args.places = out.places.data();
  kernels_of<T>().sum_neighbours(args);

  if (offsets_[block.end] - offsets_[block.begin] <= kHubEdges) return;
  for (int i = 0; i < count; ++i) {
    if (begins[i] < ends[i]) continue;
    const auto hub = std::ranges::lower_bound(hubs_, block.begin + out.places[i]) - hubs_.begin();
    take(i, &pieces_[first_pieces_[hub] * width]);
  }
}

template <typename T>
void Operand<T>::announce(Range block, Lookahead& lookahead) const {
  if (all_sums_.size() > 0) {
    lookahead.add_run(Input(all_sums_.data(), rows_, term_.x.width), block);
  } else if (term_.neighbours) {
    lookahead.add_rows(term_.x, {sources_ + offsets_[block.begin], sources_ + offsets_[block.end]});
  } else if (!term_.places && !term_.live) {
    lookahead.add_run(term_.x, {block.begin, std::min(block.end, term_.x.rows)});
  }
}

template class Operand<float>;
template class Operand<double>;

}  // namespace edgewise::combination
