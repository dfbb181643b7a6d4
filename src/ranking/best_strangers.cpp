// Few scores reach the last of a ranking, so runs of them are compared with it at once, and only
// those that do are looked up among the known. They wait in a list, which is cut back when it has
// doubled.
#include <algorithm>
#include <vector>

#include "ranking/strangers.h"

namespace edgewise {
namespace {

constexpr std::int64_t kScoresAtOnce = 32;

struct Ranked {
  float score;
  std::int64_t node;

  /// Whether it comes first.
  bool operator<(const Ranked& other) const {
    return score > other.score || (score == other.score && node < other.node);
  }
};

bool any_reaches(const float* scores, float least) {
  int count = 0;
  for (std::int64_t i = 0; i < kScoresAtOnce; ++i) count += scores[i] >= least ? 1 : 0;
  return count > 0;
}

class Shortlist {
 public:
  explicit Shortlist(const Rankings& best) : best_(best) {}

  void open(std::int64_t row) {
    first_ = row * best_.length;
    last_ = at(best_.length - 1);
    entries_.clear();
  }

  /// What a node must beat to enter.
  Ranked last() const { return last_; }

  void add(Ranked entry) {
    if (entries_.empty()) {
      for (std::int64_t place = 0; place < best_.length; ++place) entries_.push_back(at(place));
    }
    entries_.push_back(entry);
    if (std::ssize(entries_) == 2 * best_.length) cut();
  }

  void close() {
    if (entries_.empty()) return;
    cut();
    std::sort(entries_.begin(), entries_.end());
    for (std::int64_t place = 0; place < best_.length; ++place) {
      best_.scores[first_ + place] = entries_[place].score;
      best_.nodes[first_ + place] = entries_[place].node;
    }
  }

 private:
  Ranked at(std::int64_t place) const {
    return {best_.scores[first_ + place], best_.nodes[first_ + place]};
  }

  void cut() {
    std::nth_element(entries_.begin(), entries_.begin() + best_.length - 1, entries_.end());
    entries_.resize(best_.length);
    last_ = entries_.back();
  }

  Rankings best_;
  std::int64_t first_ = 0;
  Ranked last_ = {};
  std::vector<Ranked> entries_;
};

}  // namespace

void rank_strangers(const Strangers& strangers, Input scores, const Rankings& best,
                    Executor& executor) {
  const StrangerReader reader("rank_strangers", strangers);
  const std::int64_t width = strangers.end - strangers.begin;
  require<TypeError>(scores.dtype == DType::float32, "rank_strangers: scores must be float32");
  require(scores.rows == strangers.rows.size() && scores.width == width && scores.batch == 1,
          "rank_strangers: expected ", strangers.rows.size(), " x ", width, " scores, not ",
          scores.rows, " x ", scores.width);
  require(best.length > 0, "rank_strangers: a ranking needs at least one place");
  parallel_for(executor, scores.rows, grain_for(width), [&](std::int64_t begin, std::int64_t end) {
    Shortlist list(best);
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t row = strangers.rows[i];
      const RowSpan neighbours = reader.neighbours(row);
      const auto* of_row = static_cast<const float*>(scores.at(i));
      list.open(i);
      for (std::int64_t start = 0; start < width; start += kScoresAtOnce) {
        const std::int64_t stop = std::min(width, start + kScoresAtOnce);
        if (stop - start == kScoresAtOnce && !any_reaches(of_row + start, list.last().score))
          continue;
        for (std::int64_t column = start; column < stop; ++column) {
          const Ranked entry = {of_row[column], strangers.begin + column};
          if (entry < list.last() && reader.is_stranger(row, neighbours, entry.node))
            list.add(entry);
        }
      }
      list.close();
    }
  });
}

}  // namespace edgewise
