#include "edgewise/pipeline.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "pipeline/core_gauge.h"
#include "runtime/message.h"

namespace edgewise {
namespace {

double seconds_on(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double cpu_seconds_of([[maybe_unused]] std::thread& thread) {
#ifdef __linux__
  clockid_t clock = 0;
  if (pthread_getcpuclockid(thread.native_handle(), &clock) == 0) return seconds_on(clock);
#endif
  return 0;  // The thread then counts as the consumer's, which errs towards leaving cores alone.
}

/// A consumer's parallel loop, which threads join before they start on any job.
struct Loop {
  Executor::Worker worker;
  void* context;
  int most_helpers;
  int joined = 0;
  int inside = 0;
};

}  // namespace

struct Pipeline::Job {
  enum class Stage : std::uint8_t { queued, running, done, spent };

  explicit Job(BatchRequest request) : request(std::move(request)) {}

  void prepare(Executor& executor) noexcept {
    try {
      const double start = seconds_on(CLOCK_MONOTONIC);
      Sample sample = request.sample(executor);
      const double sampled = seconds_on(CLOCK_MONOTONIC);
      if (is_cancelled) return;
      batch = request.slicer.slice(std::move(sample), request.rooms, executor);
      batch.sampling_seconds = sampled - start;
    } catch (...) {
      error = std::current_exception();
    }
  }

  BatchRequest request;
  Batch batch;
  std::exception_ptr error;
  std::atomic<bool> is_cancelled{false};
  // The pipeline's mutex guards these.
  Stage stage = Stage::queued;
  bool is_awaited = false;
};

struct Pipeline::State final : Executor {
  State(int most_threads, int cores) : most_threads(most_threads), cores(cores), gauge(cores) {}

  const pid_t process = getpid();
  const int most_threads;
  const int cores;
  ThreadPool serial{1};

  std::mutex mutex;  // Guards everything below.
  std::condition_variable has_work;
  std::condition_variable has_finished;
  std::deque<Job*> queue;
  Loop* loop = nullptr;
  std::vector<std::thread> threads;
  CoreGauge gauge;
  int running = 0;
  int waiting = 0;  // consumers, each of which lends its core meanwhile
  int tickets = 0;
  bool is_stopping = false;

  bool is_inherited() const { return process != getpid(); }

  std::unique_lock<std::mutex> lock() {
    require<std::logic_error>(!is_inherited(), "Pipeline: its threads did not survive a fork");
    return std::unique_lock(mutex);
  }

  int places_in_loop() const { return loop != nullptr ? loop->most_helpers - loop->joined : 0; }

  /// How many more threads may start on a job, or join the loop, now.
  int openings() const {
    const int allowed = std::min(most_threads, gauge.idle_cores() + waiting);
    return std::min(allowed - running, static_cast<int>(queue.size()) + places_in_loop());
  }

  Moment now() {
    double own = 0;
    for (std::thread& thread : threads) own += cpu_seconds_of(thread);
    return {seconds_on(CLOCK_MONOTONIC), seconds_on(CLOCK_PROCESS_CPUTIME_ID) - own};
  }

  void note_return() {
    if (!gauge.has_consumer()) gauge.consumer_returns(now());
  }

  void rouse() {
    const int wanted = openings();
    try {
      while (std::ssize(threads) < running + wanted) threads.emplace_back(&State::work, this);
    } catch (const std::exception&) {
      if (threads.empty()) return;  // The system has no more, so consumers prepare their own.
    }
    for (int i = 0; i < wanted; ++i) has_work.notify_one();
  }

  void work() {
#ifdef __linux__
    // The same share of the cores, but on waking it does not push the consumer off its own.
    const sched_param no_priority = {};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
#endif
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [&] { return is_stopping || openings() > 0; });
      if (is_stopping) return;
      ++running;
      if (places_in_loop() > 0) {
        help(*loop, lock);
      } else {
        prepare(*queue.front(), serial, lock);
      }
      --running;
    }
  }

  void help(Loop& joined, std::unique_lock<std::mutex>& lock) {
    const int thread = ++joined.joined;
    ++joined.inside;
    lock.unlock();
    joined.worker(joined.context, thread);
    lock.lock();
    if (--joined.inside == 0) has_finished.notify_all();
  }

  int concurrency() const override { return std::min(most_threads + 1, cores); }

  void run(int wanted, Worker worker, void* context) override {
    Loop own = {worker, context, wanted - 1};
    std::unique_lock lock(mutex);
    if (loop == nullptr) loop = &own;  // Otherwise another consumer has the help.
    rouse();
    lock.unlock();
    worker(context, 0);
    lock.lock();
    if (loop == &own) loop = nullptr;
    has_finished.wait(lock, [&] { return own.inside == 0; });
  }

  void prepare(Job& job, Executor& executor, std::unique_lock<std::mutex>& lock) {
    std::erase(queue, &job);
    job.stage = Job::Stage::running;
    lock.unlock();
    job.prepare(executor);
    lock.lock();
    job.stage = Job::Stage::done;
    // At once, so that this thread does not start another job on the core that the consumer needs.
    stop_awaiting(job);
    has_finished.notify_all();
  }

  void stop_awaiting(Job& job) { waiting -= std::exchange(job.is_awaited, false) ? 1 : 0; }

  void await(Job& job, std::chrono::milliseconds patience, std::unique_lock<std::mutex>& lock) {
    if (job.stage == Job::Stage::queued) {
      const auto place = std::ranges::find(queue, &job);
      std::rotate(queue.begin(), place, place + 1);
    }
    job.is_awaited = true;
    ++waiting;
    rouse();
    has_finished.wait_for(lock, patience, [&] { return job.stage == Job::Stage::done; });
    stop_awaiting(job);
  }

  void spend(Job& job) {
    job.stage = Job::Stage::spent;
    if (--tickets == 0) gauge.pause();
  }

  /// In a forked child the threads are gone, and the mutex may be held for ever.
  static void destroy(State* state) {
    if (state->is_inherited()) return;
    {
      const std::scoped_lock lock(state->mutex);
      state->is_stopping = true;
    }
    state->has_work.notify_all();
    for (std::thread& thread : state->threads) thread.join();
    delete state;
  }
};

Pipeline::Pipeline(int most_threads, int cores) {
  require(most_threads >= 0 && cores >= 1, "Pipeline: it cannot have ", most_threads,
          " threads on ", cores, " cores");
  state_ = {new State(most_threads, cores), State::destroy};
}

Pipeline::Ticket Pipeline::submit(BatchRequest request) {
  auto job = std::make_unique<Job>(std::move(request));
  auto lock = state_->lock();
  state_->queue.push_back(job.get());
  ++state_->tickets;
  Ticket ticket(state_, std::move(job));
  const auto held = std::move(lock);  // If what follows throws, the ticket must find it released.
  state_->rouse();
  return ticket;
}

void Pipeline::consumer_returns() {
  const auto lock = state_->lock();
  if (state_->tickets > 0) state_->note_return();
}

void Pipeline::with_help(const std::function<void(Executor&)>& work, Executor& own) {
  State& state = *state_;
  auto lock = state.lock();
  // Were this work to count as the consumer's, its threads would seem to leave no core idle.
  if (state.tickets > 0) state.gauge.consumer_stays();
  Executor& executor = state.gauge.idle_cores() > 0 ? state : own;
  lock.unlock();
  work(executor);
  lock.lock();
  if (state.tickets > 0) state.gauge.consumer_leaves(state.now());
}

Pipeline::Ticket::Ticket(std::shared_ptr<State> state, std::unique_ptr<Job> job)
    : state_(std::move(state)), job_(std::move(job)) {}

Pipeline::Ticket::Ticket(Ticket&&) noexcept = default;

Pipeline::Ticket::~Ticket() {
  if (!job_) return;
  if (state_->is_inherited()) {
    // A thread of the parent may have been halfway through changing it.
    [[maybe_unused]] const Job* abandoned = job_.release();
    return;
  }
  job_->is_cancelled = true;
  std::unique_lock lock(state_->mutex);
  std::erase(state_->queue, job_.get());
  state_->has_finished.wait(lock, [&] { return job_->stage != Job::Stage::running; });
  if (job_->stage != Job::Stage::spent) state_->spend(*job_);
}

std::optional<Batch> Pipeline::Ticket::take_within(std::chrono::milliseconds patience,
                                                   Executor& executor) {
  require<std::logic_error>(job_ != nullptr, "Pipeline: the ticket was moved from");
  State& state = *state_;
  Job& job = *job_;
  auto lock = state.lock();
  require<std::logic_error>(job.stage != Job::Stage::spent, "Pipeline: the ticket is spent");
  state.note_return();
  state.rouse();
  if (job.stage == Job::Stage::queued && (state.gauge.idle_cores() == 0 || state.threads.empty())) {
    state.prepare(job, executor, lock);
  }
  if (job.stage != Job::Stage::done) state.await(job, patience, lock);
  if (job.stage != Job::Stage::done) return std::nullopt;
  state.gauge.consumer_leaves(state.now());
  state.spend(job);
  if (job.error) std::rethrow_exception(job.error);
  return std::move(job.batch);
}

Batch Pipeline::Ticket::take(Executor& executor) {
  while (true) {
    std::optional<Batch> batch = take_within(std::chrono::hours(1), executor);
    if (batch) return std::move(*batch);
  }
}

}  // namespace edgewise
