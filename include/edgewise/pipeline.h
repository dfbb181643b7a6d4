// Preparing mini-batches ahead of a consumer, on cores that it leaves idle.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "edgewise/graph.h"
#include "edgewise/sampling.h"

namespace edgewise {

/// Contiguous rows of any type: one for each node of a type, or for each edge of a relation.
struct Column {
  enum class Of : std::uint8_t { nodes, edges };

  Of of = Of::nodes;
  int type = 0;
  const void* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t row_bytes = 0;
};

/// Copies the column's rows at `ids` to `out`, after checking that it has them.
void gather_rows(const Column& column, std::span<const std::int64_t> ids, char* out,
                 Executor& executor = default_executor());

/// Which graphs to plan for the kernels: none, each relation's whole sample, or one for each layer
/// of a model that computes only the rows which its next layer needs.
enum class Planning : std::uint8_t { none, whole, layers };

struct PlannedEdges {
  int relation = 0;
  /// The first `graph.num_edges()` of the relation's sampled edges.
  Graph graph;
};

struct Batch {
  Sample sample;
  /// The sample's rows of each column.
  std::vector<Block> columns;
  /// Small graphs are left out, since planning them costs less than handing a plan over.
  std::vector<PlannedEdges> plans;
  double sampling_seconds = 0;
  double slicing_seconds = 0;
};

/// Makes samples into batches. Copies share their memory, and any number of threads may use one.
class Slicer {
 public:
  /// Any thread may read the columns at any time, so their memory must stay in place. Rows that may
  /// change or move are for the consumer to gather, with `Pipeline::with_help`.
  Slicer(const NeighborSampler& sampler, std::vector<Column> columns,
         Planning planning = Planning::none);

  /// `rooms` is the caller's own memory, such as pinned pages, for: each node type's ids and trees,
  /// each relation's ends and ids, and each column. What has no room that fits gets a block.
  Batch slice(Sample sample, std::span<const std::span<char>> rooms = {},
              Executor& executor = default_executor()) const;

  /// The part of such `rooms` that a sampler can draw into, so that `slice` need not move the
  /// edges.
  EdgeRooms edge_rooms(std::span<const std::span<char>> rooms) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct BatchRequest {
  /// It is called on any thread.
  std::function<Sample(Executor&)> sample;
  Slicer slicer;
  std::vector<std::span<char>> rooms = {};
};

/// Persistent threads that each prepare a whole batch. It watches how many cores the rest of the
/// process uses between batches, and takes only the others. If there are none, each batch is
/// prepared when it is asked for, on the asker's executor. No batch depends on who prepared it.
class Pipeline {
  struct State;
  struct Job;

 public:
  /// A batch to come. The caller bounds the queue by how many of these it holds. Destroying one
  /// cancels its work, and returns when no thread reads or writes for it. It may outlive the
  /// pipeline.
  class Ticket {
   public:
    Ticket(Ticket&&) noexcept;
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket();

    /// The batch, or nothing if another thread has not finished it in time. It throws whatever
    /// preparing it threw. After either, the ticket is spent.
    std::optional<Batch> take_within(std::chrono::milliseconds patience, Executor& executor);
    Batch take(Executor& executor = default_executor());

   private:
    friend class Pipeline;
    Ticket(std::shared_ptr<State> state, std::unique_ptr<Job> job);
    std::shared_ptr<State> state_;
    std::unique_ptr<Job> job_;
  };

  /// `cores` is how many the whole process may keep busy. Threads start when they are first needed.
  Pipeline(int most_threads, int cores);

  /// In a forked child, this and the tickets throw, and can only be destroyed.
  Ticket submit(BatchRequest request);

  /// Says that the consumer is back for a batch, so that what it does until it takes that is not
  /// mistaken for its own work. Taking a batch says so too.
  void consumer_returns();

  /// Calls `work` now, to finish the batch that was taken last. Its executor is the caller with the
  /// pipeline's threads, as these come free, or `own` if the process leaves them no core. No thread
  /// is at the work once this returns.
  void with_help(const std::function<void(Executor&)>& work, Executor& own = default_executor());

 private:
  std::shared_ptr<State> state_;
};

}  // namespace edgewise
