#include "passes/interpreter.h"

#include <numeric>

#include "combination/blocks.h"
#include "graph/grouping.h"
#include "ops/drop_runs.h"

namespace edgewise::passes {
namespace {

/// Whole vectors; and an odd number of lines if long, so that rows do not share cache sets.
template <typename T>
std::int64_t register_stride(std::int64_t width, int lanes) {
  constexpr std::int64_t kLine = kCacheLine / sizeof(T);
  return width <= 4 * kLine ? ceil_div(width, lanes) * lanes : (ceil_div(width, kLine) | 1) * kLine;
}

cpu::Ahead share_of(cpu::Ahead ahead, int begin, int end, int rows) {
  const std::int64_t first = std::int64_t{ahead.batches} * begin / rows;
  return {ahead.pieces + first * cpu::kPiecesInBatch,
          static_cast<int>(std::int64_t{ahead.batches} * end / rows - first)};
}

}  // namespace

template <typename T>
Interpreter<T>::Interpreter(const Job<T>& job)
    : job_(job),
      schedule_(job.schedule),
      program_(job.schedule.program),
      kernels_(job.kernels),
      block_edges_(job.schedule.block_edges),
      named_(job.pass.indices.size() - kFirstRow),
      lists_(program_.size()),
      moves_(program_.size()),
      picks_(program_.size()) {
  const std::int64_t listed = std::min(schedule_.task_edges, job.pass.num_edges) + 2 * block_edges_;
  const auto use = [&](int index) {
    if (index == kFirstRow || !named(index).rows.empty()) return;
    named(index) = {std::vector<std::int64_t>(listed), std::numeric_limits<std::int64_t>::max()};
  };
  if (job.pass.graph) use(kByTarget);
  lay_out_registers();
  for (const int i : schedule_.reads) {
    const Instruction& read = program_[i];
    moves_[i] = read.index != kFirstRow;
    const auto& rows = read_rows_.emplace_back(moves_[i] ? listed : block_edges_);
    std::fill_n(rows.data(), block_edges_, job.prepared[i].rows[0]);
    lists_[i] = rows.data();
    use(read.index);
    note_index(read, read.table.values, read.table.stride);
  }
  for (const int i : schedule_.steps) {
    const Instruction& step = program_[i];
    if (!step.writes()) lists_[i] = out(i);
    if (step.kind == Kind::factors || step.writes()) use(step.index);
    if (step.writes())
      note_index(step, {step.out.data, step.out.dtype, step.out.rows, step.width}, step.width);
  }
  if (std::any_of(named_.begin() - kFirstRow, named_.end(),
                  [](const Named& each) { return !each.rows.empty(); })) {
    use(kByEdge);
  }
  share_out_fetches();
}

template <typename T>
void Interpreter<T>::lay_out_registers() {
  const auto size_of_register = [&](std::int64_t width) {
    return ceil_div(register_stride<T>(width, kernels_.lanes) * block_edges_ + kOverrun, kOverrun) *
           kOverrun;
  };
  std::int64_t size = 0;
  for (const std::int64_t width : schedule_.register_widths) size += size_of_register(width);
  registers_.resize(size);
  T* next = registers_.data();
  for (const std::int64_t width : schedule_.register_widths) {
    const std::int64_t stride = register_stride<T>(width, kernels_.lanes);
    for (int row = 0; row < block_edges_; ++row) register_rows_.push_back(next + row * stride);
    next += size_of_register(width);
  }
}

template <typename T>
void Interpreter<T>::note_index(const Instruction& step, const Input& array, std::int64_t stride) {
  constexpr std::int64_t kMostFetched = 2048;  // The processor then sees the pattern.
  if (step.index == kFirstRow) return;
  named(step.index).least_rows = std::min(named(step.index).least_rows, array.rows);
  if (step.index == kByTarget || step.kind == Kind::scatter) return;
  if (step.index == kByEdge && job_.edge_ids.size() == 0) return;
  stride *= sizeof(T);
  const auto starts = reinterpret_cast<std::uintptr_t>(array.data) | stride | kCacheLine;
  const auto alignment = static_cast<std::int64_t>(starts & -starts);
  const std::int64_t bytes = std::min(array.row_bytes() + kCacheLine - alignment, kMostFetched);
  streams_.push_back(
      {step.index, array.data, stride, static_cast<int>(ceil_div(bytes, cpu::kFetchedBytes))});
}

template <typename T>
void Interpreter<T>::share_out_fetches() {
  std::int64_t pieces = 0;
  for (const Stream& stream : streams_) pieces += std::int64_t{stream.pieces} * block_edges_;
  fetches_.resize(pieces);
  const std::int64_t batches = pieces / cpu::kPiecesInBatch;
  std::vector<std::int64_t> costs = {0};
  for (const int i : schedule_.steps) {
    const Instruction& step = program_[i];
    const bool can_fetch = step.kind == Kind::map || step.reduces() ||
                           (step.kind >= Kind::fold && step.kind < Kind::picks);
    const bool is_sparse = can_fetch && program_[step.operands[0]].kind == Kind::picks;
    costs.push_back(costs.back() + (can_fetch && !is_sparse ? cost_of(program_, step) : 0));
  }
  for (const std::int64_t cost : costs) {
    fetches_by_.push_back(
        static_cast<int>(costs.back() == 0 ? batches : batches * cost / costs.back()));
  }
}

template <typename T>
void Interpreter<T>::name_rows(Range edges) {
  const std::int64_t count = edges.size();
  const auto copy = [&](const Indices& from, std::int64_t* to) {
    from.visit([&](const auto* values) { std::copy_n(values + edges.begin, count, to); });
  };
  const std::int64_t* const ids = named(kByEdge).rows.data();
  for (int index = kBySource; index < std::ssize(job_.pass.indices); ++index) {
    if (named(index).rows.empty()) continue;
    std::int64_t* const rows = named(index).rows.data();
    if (index == kBySource) {
      copy(job_.sources, rows);
    } else if (index == kByTarget) {
      expand_offsets(job_.offsets, edges.begin, edges.end, rows);
    } else if (index != kByEdge) {
      job_.pass.indices[index].visit([&](const auto* values) {
        for (std::int64_t i = 0; i < count; ++i) rows[i] = values[ids[i]];
      });
    } else if (job_.edge_ids.size() > 0) {
      copy(job_.edge_ids, rows);
    } else {
      std::iota(rows, rows + count, edges.begin);
    }
    const std::int64_t last = named(index).least_rows - 1;
    std::int64_t signs = 0;
    for (std::int64_t i = 0; i < count; ++i) signs |= rows[i] | (last - rows[i]);
    require<std::out_of_range>(
        signs >= 0, kPass, ": an index is negative, or names a row that its table does not have");
  }
}

template <typename T>
void Interpreter<T>::point_at_rows(std::int64_t count) {
  for (std::size_t i = 0; i < schedule_.reads.size(); ++i) {
    const int read = schedule_.reads[i];
    if (!moves_[read]) continue;
    const std::int64_t* const rows = named(program_[read].index).rows.data();
    const PaddedRows<T>& table = job_.prepared[read].rows;
    std::transform(rows, rows + count, read_rows_[i].data(),
                   [&](std::int64_t row) { return table[row]; });
  }
}

template <typename T>
void Interpreter<T>::cut_segments() {
  const std::int64_t* const targets = block_of(kByTarget);
  int count = 1;
  starts_[0] = 0;
  for (int row = 1; row < rows_; ++row) {
    starts_[count] = row;
    count += targets[row] != targets[row - 1] ? 1 : 0;
  }
  starts_[count] = rows_;
  const std::int64_t rank = first_edge_ + offset_ - job_.offsets[targets[0]];
  by_target_ = {count, starts_.data(), std::min(rank, offset_), rank};
}

// Past the last edge the lists hold stale rows, which does no harm.
template <typename T>
void Interpreter<T>::list_fetches() {
  const char** next = fetches_.data();
  const int edges = block_edges_;
  for (const Stream stream : streams_) {
    const std::int64_t* const rows = block_of(stream.index) + edges;
    for (int first = 0; first < edges; first += cpu::kPiecesInBatch) {
      std::array<const char*, cpu::kPiecesInBatch> starts;
      for (int i = 0; i < cpu::kPiecesInBatch; ++i) {
        starts[i] = static_cast<const char*>(stream.data) + rows[first + i] * stream.stride;
      }
      for (std::int64_t piece = 0; piece < stream.pieces; ++piece) {
        for (const char* const start : starts) *next++ = start + piece * cpu::kFetchedBytes;
      }
    }
  }
}

template <typename T>
void Interpreter<T>::run(std::int64_t task) {
  const Range edges = job_.edges_of(task);
  task_ = task;
  first_edge_ = edges.begin;
  name_rows({edges.begin, std::min(edges.end + block_edges_, job_.pass.num_edges)});
  point_at_rows(edges.size());
  for (offset_ = 0; offset_ < edges.size(); offset_ += block_edges_) {
    rows_ = static_cast<int>(std::min<std::int64_t>(block_edges_, edges.size() - offset_));
    if (job_.pass.graph) cut_segments();
    list_fetches();
    if (fetches_by_[0] > 0) kernels_.fetch({fetches_.data(), fetches_by_[0]});
    for (std::size_t i = 0; i < schedule_.steps.size(); ++i) {
      execute(schedule_.steps[i],
              {fetches_.data() + std::int64_t{fetches_by_[i]} * cpu::kPiecesInBatch,
               fetches_by_[i + 1] - fetches_by_[i]});
    }
  }
}

template <typename T>
void Interpreter<T>::execute(int number, cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  switch (step.kind) {
    case Kind::factors:
      return draw_factors(number);
    case Kind::map:
      return map(number, ahead);
    case Kind::arrange:
    case Kind::collect:
      return arrange(number);
    case Kind::fold:
      return kernels_.fold({step.fold, rows_, step.width,
                            program_[step.operands[0]].width / step.width, step.inner, in(step, 0),
                            in(step, 1), out(number), ahead});
    case Kind::product:
      return product(number, ahead);
    case Kind::own_product:
      return own_product(number, ahead);
    case Kind::own_dots:
      return kernels_.dots({rows_, step.width, program_[step.operands[0]].width, in(step, 0),
                            in(step, 1), out(number), ahead});
    case Kind::picks:
      return pick(number);
    case Kind::store:
    case Kind::scatter:
      return store(number);
    default:
      if (const Picks* picks = listed(step)) return sum_picks(number, *picks);
      return step.kind == Kind::outer_sum ? sum_outer(number, ahead) : reduce(number, ahead);
  }
}

template <typename T>
void Interpreter<T>::draw_factors(int number) {
  const Instruction& step = program_[number];
  const Drops drops = {step.seed, step.first, step.second};
  const auto draw = combination::kernels_of<T>().draw_factors;
  for (int row = 0; row < rows_; ++row) {
    for_each_run(drops, block_of(step.index)[row], step.width,
                 [&](auto column, int count, auto key, int first) {
                   draw(key, first, count, threshold_of(drops), static_cast<T>(drops.scale),
                        out(number)[row] + column);
                 });
  }
}

template <typename T>
void Interpreter<T>::map(int number, cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  cpu::MapArgs<T> args = {step.map,
                          rows_,
                          step.width,
                          {},
                          out(number),
                          static_cast<T>(step.first),
                          static_cast<T>(step.second),
                          sizes_.data(),
                          ahead};
  for (std::size_t i = 0; i < step.operands.size(); ++i) args.in[i] = in(step.operands[i]);
  if (step.map == cpu::Map::deviations && !job_.pass.graph) {
    std::fill_n(sizes_.data(), rows_, static_cast<T>(job_.pass.num_edges));
  } else if (step.map == cpu::Map::deviations) {
    std::transform(block_of(kByTarget), block_of(kByTarget) + rows_, sizes_.data(),
                   [&](std::int64_t target) {
                     return static_cast<T>(job_.offsets[target + 1] - job_.offsets[target]);
                   });
  }
  kernels_.map(args);
}

template <typename T>
void Interpreter<T>::arrange(int number) {
  const Instruction& step = program_[number];
  operands_.clear();
  for (const int x : step.operands) operands_.push_back(in(x));
  (step.kind == Kind::arrange ? kernels_.arrange : kernels_.collect)(
      {rows_, step.width, step.runs.data(), std::ssize(step.runs), operands_.data(), out(number)});
}

template <typename T>
void Interpreter<T>::multiply(int number, cpu::RowsIn<T> x, cpu::RowsIn<T> addend,
                              cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  const std::int64_t depth = step.is_by_input ? step.table.values.rows : step.table.values.width;
  kernels_.multiply({rows_, step.width, depth, x, job_.prepared[number].panels.data(),
                     kernels_.panel_width, kernels_.panel_width * depth, addend, out(number),
                     ahead});
}

template <typename T>
void Interpreter<T>::product(int number, cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  const Picks* const picks = listed(step);
  if (!picks) return multiply(number, in(step, 0), in(step, 1), ahead);
  const std::int64_t stride = register_stride<T>(step.width, kernels_.lanes);
  std::fill_n(out(number)[0], rows_ * stride, T{0});
  kernels_.add_picked({picks->count, step.width, picks->values.data(),
                       job_.prepared[step.operands[0]].matrix_rows.data(), picks->columns.data(),
                       out(number)[0], stride, picks->rows.data()});
}

template <typename T>
void Interpreter<T>::own_product(int number, cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  const cpu::RowsIn<T> matrices = in(step, 1);
  for (int begin = 0, end = 0; begin < rows_; begin = end) {
    while (end < rows_ && matrices[end] == matrices[begin]) ++end;
    kernels_.multiply({end - begin, step.width, program_[step.operands[0]].width,
                       in(step, 0) + begin, matrices[begin], step.width, kernels_.panel_width,
                       nullptr, out(number) + begin, share_of(ahead, begin, end, rows_)});
  }
}

template <typename T>
auto Interpreter<T>::listed(const Instruction& step) const -> const Picks* {
  const Picks& picks = picks_[step.operands[0]];
  return picks.are_listed ? &picks : nullptr;
}

// It fails at many ties, and where a zero that is left out would have met an infinity or a NaN.
template <typename T>
bool Interpreter<T>::list_picks(int number) {
  const Instruction& step = program_[number];
  if (job_.prepared[number].matrix_rows.empty() ||
      !kernels_.are_finite(rows_, step.table.values.width, in(step, 3))) {
    return false;
  }
  Picks& picks = picks_[number];
  const std::int64_t most = (by_target_.count + rows_ / 4) * step.width;
  if (const std::size_t room = most + step.width + rows_ + 1; picks.values.size() < room) {
    picks.rows.resize(room);
    picks.columns.resize(room);
    picks.values.resize(room);
  }
  picks.count = 0;
  for (int segment = 0; segment < by_target_.count; ++segment) {
    const bool has_ties = list_sole_winners(number, segment);
    if ((has_ties && !list_ties(number, segment, most)) || picks.count > most) return false;
  }
  return true;
}

/// Returns whether there are other columns.
template <typename T>
bool Interpreter<T>::list_sole_winners(int number, int segment) {
  const Instruction& step = program_[number];
  Picks& picks = picks_[number];
  const int begin = starts_[segment];
  const auto size = static_cast<std::uint64_t>(starts_[segment + 1] - begin);
  const std::int64_t rank = segment == 0 ? by_target_.rank : 0;
  const T* const grads = in(step, 0)[begin];
  const T* const notes = in(step, 2)[begin];
  std::int32_t* const rows = picks.rows.data();
  std::int32_t* const columns = picks.columns.data();
  T* const values = picks.values.data();
  std::int64_t count = picks.count;
  std::int64_t signs = 0;
  for (std::int32_t column = 0, width = static_cast<std::int32_t>(step.width); column < width;
       ++column) {
    const auto note = static_cast<std::int64_t>(notes[column]);
    signs |= note;
    rows[count] = static_cast<std::int32_t>(begin + note - rank);
    columns[count] = column;
    values[count] = grads[column];
    count += static_cast<std::uint64_t>(note - rank) < size ? 1 : 0;
  }
  picks.count = count;
  return signs < 0;
}

/// Multiplies again, by only the panels that have a tie. Returns whether the list stayed short.
template <typename T>
bool Interpreter<T>::list_ties(int number, int segment, std::int64_t most) {
  const Instruction& step = program_[number];
  Picks& picks = picks_[number];
  const int begin = starts_[segment];
  const int end = starts_[segment + 1];
  const std::int64_t depth = step.table.values.width;
  const std::int64_t panel = kernels_.panel_width;
  const T* const notes = in(step, 2)[begin];
  const T* const bias = in(step, 4) ? in(step, 4)[0] : nullptr;
  for (std::int64_t column = 0, first = -panel; column < step.width; ++column) {
    if (notes[column] >= 0) continue;
    if (picks.count > most) return false;
    if (column >= first + panel) {
      first = column / panel * panel;
      kernels_.multiply({end - begin,
                         std::min(panel, step.width - first),
                         depth,
                         in(step, 3) + begin,
                         job_.prepared[number].panels.data() + first * depth,
                         panel,
                         0,
                         nullptr,
                         out(number) + begin,
                         {}});
    }
    const T share = in(step, 0)[begin][column] / -notes[column];
    const T extreme = in(step, 1)[begin][column];
    for (int row = begin; row < end; ++row) {
      const T x = out(number)[row][column - first] + (bias ? bias[column] : 0);
      if (x != extreme && x == x) continue;
      picks.rows[picks.count] = row;
      picks.columns[picks.count] = static_cast<std::int32_t>(column);
      picks.values[picks.count++] = share;
    }
  }
  return true;
}

template <typename T>
void Interpreter<T>::pick(int number) {
  const Instruction& step = program_[number];
  picks_[number].are_listed = list_picks(number);
  if (picks_[number].are_listed) return;
  multiply(number, in(step, 3), in(step, 4), {});
  places_.fill(const_cast<T*>(job_.prepared[number].rows[0]));  // Zeros, which are only read.
  kernels_.map({cpu::Map::winners,
                rows_,
                step.width,
                {places_.data(), in(step, 0), in(number), in(step, 1), in(step, 2)},
                out(number)});
}

template <typename T>
void Interpreter<T>::store(int number) {
  const Instruction& step = program_[number];
  const std::int64_t width = step.width;
  const std::int64_t* const rows = block_of(step.index);
  if (step.kind == Kind::store) {
    T* const to = job_.out(number);
    std::transform(rows, rows + rows_, places_.data(),
                   [=](std::int64_t row) { return to + row * width; });
  } else {
    T* const to = job_.slot(task_, number) + offset_ * width;
    for (int row = 0; row < rows_; ++row) places_[row] = to + row * width;
    const std::int64_t in_wave = task_ % job_.wave_tasks * schedule_.task_edges + offset_;
    std::copy_n(rows, rows_, job_.scattered_to[number].data() + in_wave);
  }
  kernels_.copy(rows_, width, in(step, 0), places_.data());
}

/// Points `places_` and `note_places_` at the results of each segment.
template <typename T>
cpu::Segments Interpreter<T>::aim_at_groups(int number) {
  const Instruction& step = program_[number];
  whole_block_ = {0, rows_};
  const bool is_by_target = step.index == kByTarget;
  const cpu::Segments segments =
      is_by_target ? by_target_
                   : cpu::Segments{1, whole_block_.data(), offset_, first_edge_ + offset_};
  T* const values = job_.out(number);
  T* const notes = static_cast<T*>(step.notes);
  for (int i = 0; i < segments.count; ++i) {
    const std::int64_t first = is_by_target ? block_of(kByTarget)[starts_[i]] * step.width : 0;
    places_[i] = values + first;
    if (notes) note_places_[i] = notes + first;
  }
  if (segments.rank > segments.held) {
    places_[0] = job_.slot(task_, number);
    note_places_[0] = places_[0] + step.width;
  }
  return segments;
}

template <typename T>
void Interpreter<T>::reduce(int number, cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  const std::array kernels = {kernels_.sum, kernels_.min, kernels_.max, kernels_.squares};
  kernels[static_cast<int>(step.kind) - static_cast<int>(Kind::sum)](
      {aim_at_groups(number), step.width, in(step, 0), in(step, 1), static_cast<T>(step.first),
       places_.data(), step.notes ? note_places_.data() : nullptr, ahead});
}

template <typename T>
void Interpreter<T>::sum_outer(int number, cpu::Ahead ahead) {
  const Instruction& step = program_[number];
  const bool is_flipped = job_.prepared[number].flipped.data() != nullptr;
  const int left = step.operands[is_flipped ? 1 : 0];
  const int right = step.operands[is_flipped ? 0 : 1];
  const cpu::Segments segments = aim_at_groups(number);
  for (int i = 0; i < segments.count; ++i) {
    const int begin = segments.starts[i];
    const int end = segments.starts[i + 1];
    kernels_.sum_outer({end - begin, program_[left].width, program_[right].width, in(left) + begin,
                        in(right) + begin, places_[i], i == 0 && segments.held > 0,
                        share_of(ahead, begin, end, rows_)});
  }
}

/// The gradient of a matrix, or of a bias.
template <typename T>
void Interpreter<T>::sum_picks(int number, const Picks& picks) {
  const Instruction& step = program_[number];
  const bool continues = aim_at_groups(number).held > 0;
  T* const sums = places_[0];
  if (!continues) std::fill_n(sums, step.width, T{0});
  if (step.kind == Kind::sum) {
    for (std::int64_t i = 0; i < picks.count; ++i) sums[picks.columns[i]] += picks.values[i];
    return;
  }
  const std::int64_t width = program_[step.operands[1]].width;
  kernels_.add_picked({picks.count, width, picks.values.data(), in(step, 1), picks.rows.data(),
                       sums, width, picks.columns.data()});
}

template class Interpreter<float>;
template class Interpreter<double>;

}  // namespace edgewise::passes
