// How many cores a consumer leaves idle while it is away with a batch.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

namespace edgewise {

/// In seconds. `cpu` is what the process has used, apart from the pipeline's own threads.
struct Moment {
  double wall;
  double cpu;
};

class CoreGauge {
 public:
  explicit CoreGauge(int cores) : cores_(cores), idle_cores_(cores) {}

  int idle_cores() const { return idle_cores_; }
  bool has_consumer() const { return returned_.has_value(); }

  void consumer_leaves(Moment now) {
    if (returned_) waited_ += now.wall - *returned_;
    returned_.reset();
    left_ = now;
  }

  void consumer_returns(Moment now) {
    if (returned_) return;
    returned_ = now.wall;
    if (!left_) return;
    const double away = now.wall - left_->wall;
    away_ += away;
    cpu_ += now.cpu - left_->cpu;
    if (away_ <= 0) return;
    const double busy = std::clamp(cpu_ / away_, 0.0, static_cast<double>(cores_));
    idle_cores_ = static_cast<int>(cores_ - busy + kTolerance);
    // Threads that spin after a short burst of work look busy, and must not idle the pipeline.
    if (away_ < kShortShare * waited_) idle_cores_ = std::max(idle_cores_, cores_ - 1);
    const double kept = std::min(1.0, kMemorySeconds / (away_ + waited_));
    for (double* sum : {&away_, &cpu_, &waited_}) *sum *= kept;
  }

  /// It had not left after all, but was still putting the batch together.
  void consumer_stays() {
    if (left_ && !returned_) returned_ = left_->wall;
  }

  /// What follows, such as the gap between epochs, says nothing about the consumer's steps.
  void pause() {
    left_.reset();
    returned_.reset();
  }

 private:
  static constexpr double kTolerance = 0.25;
  static constexpr double kShortShare = 0.2;
  /// Many scheduler ticks, at which alone the time of other threads is booked.
  static constexpr double kMemorySeconds = 0.1;

  int cores_;
  int idle_cores_;
  std::optional<Moment> left_;
  std::optional<double> returned_;
  double away_ = 0;
  double cpu_ = 0;
  double waited_ = 0;
};

}  // namespace edgewise
