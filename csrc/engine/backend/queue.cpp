// The queue of requests: shares their jobs among threads, which work ahead while the caller does something else.
#include <chrono>
#include <list>
#include <set>

#include "engine/backend/worker.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// For one queue, were every sentence in hand to reach its limit. One sentence may need more alone.
constexpr Index kKVCacheBytes = Index(1) << 30;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

// Intra-op parallelism, where threads share each layer, pays only for a few rows of a large model.
constexpr Index kIntraOpMinWeights = 3'000'000;  // a smaller model's layers take less time than threads need to meet
constexpr Index kIntraOpRowsPerThread = 12;      // with more, each thread does better with a batch of its own
constexpr Index kIntraOpMaxThreads = 8;          // since a layer has only a few blocks

// A part of the engine's threads: the caller's own, whether or not one is idle, and up to `wanted` in all.
class ThreadReservation {
 public:
  ThreadReservation(std::atomic<int>& idle, Index wanted) : idle_(idle) {
    int found = idle.load();
    do {
      count_ = std::max<Index>(1, std::min<Index>(found, wanted));
    } while (!idle.compare_exchange_weak(found, found - count_));
  }
  ~ThreadReservation() { idle_ += count_; }
  int count() const { return count_; }
  void hand_over() { --count_; }  // to a new thread, which counts itself as idle when it ends

 private:
  std::atomic<int>& idle_;
  int count_;
};

struct BatchingEngine : Engine {
  BatchingEngine(const ModelSettings& settings, Safetensors& weights, bool fp32, int threads, ThreadPool& pool)
      : model(settings, weights, fp32, pool), threads(threads), idle_threads(threads), process(process_id()) {}

  const std::vector<int>& output_tokens() const override { return model.tokens; }
  std::unique_ptr<Queue> open_queue(const SearchOptions& options) override;

  void encode_silence() {
    std::call_once(silence_flag, [&] {
      [[maybe_unused]] const FlushDenormals flush;
      const ThreadReservation reserved(idle_threads, kIntraOpMaxThreads);
      ThreadPool pool(reserved.count());
      silence.emplace(model, pool);
    });
  }

  const Model model;
  std::optional<Silence> silence;
  std::once_flag silence_flag;
  const int threads;
  std::atomic<int> idle_threads, process;
};

// The caller has a worker too, which runs while it waits for a request. So no thread is idle, and none is one too many.
class BatchingQueue : public Queue {
 public:
  BatchingQueue(BatchingEngine& engine, const SearchOptions& options)
      : engine_(engine), backlog_{engine.model, options, engine.silence, engine.counts} {}
  ~BatchingQueue() override { stop_helpers(); }

  void submit(std::vector<Job> given) override {
    std::vector<Job*> order;
    order.reserve(given.size());  // so that a request that is listed cannot fail unnoticed
    Request& request = requests_.emplace_back();
    request.jobs = std::move(given);
    for (Job& job : request.jobs) {
      order.push_back(&job);
      request.largest = std::max(request.largest, backlog_.max_kv_bytes(job));
    }
    if (order.empty()) return;
    // The longest go first, so that the last to finish are short.
    std::stable_sort(order.begin(), order.end(),
                     [](const Job* a, const Job* b) { return a->source_length() > b->source_length(); });
    jobs_ += order.size();
    exception_.capture([&] {
      largest_.insert(request.largest);
      if (Silence::pads(engine_.model.settings, *order.back())) engine_.encode_silence();
      {
        const std::lock_guard lock(backlog_.mutex);
        Index room = workers_within_memory() - 1;  // beside the caller
        for (Helper& helper : helpers_)
          if (!helper.has_retired && !helper.is_dismissed) helper.is_dismissed = --room < 0;
        backlog_.waiting.insert(backlog_.waiting.end(), order.begin(), order.end());
      }
      share_out();
    });
  }

  std::vector<Job> collect(const std::function<void()>& poll) override {
    if (requests_.empty()) return {};
    exception_.capture([&] { work_until_done(requests_.front().jobs, poll); });
    if (exception_.caught()) {
      stop_helpers();
      exception_.rethrow();
    }
    std::vector<Job> jobs = std::move(requests_.front().jobs);
    if (!jobs.empty()) largest_.erase(largest_.find(requests_.front().largest));
    requests_.pop_front();
    jobs_ -= jobs.size();
    return jobs;
  }

 private:
  struct Request {
    std::vector<Job> jobs;
    Index largest = 1;  // the most bytes that one of them may need
  };

  struct Helper {
    std::thread thread;
    std::atomic<bool> has_retired{false};  // set under the backlog's mutex, so that no job is left without a worker
    bool is_dismissed = false;             // under that too. It ends its batch, and takes no more jobs
  };

  // Each worker takes at least one job, however large.
  Index workers_within_memory() const { return std::max<Index>(kKVCacheBytes / *largest_.rbegin(), 1); }

  // Chooses between intra-op parallelism and a batch for each thread, and starts the helpers that the latter lacks.
  void share_out() {
    helpers_.remove_if([](Helper& helper) {
      if (!helper.has_retired) return false;
      helper.thread.join();
      return true;
    });
    const Index max_workers = std::min<Index>({workers_within_memory(), jobs_, engine_.threads});
    const Index max_rows = kIntraOpRowsPerThread * std::min<Index>(engine_.threads, kIntraOpMaxThreads);
    const bool few = jobs_ <= kBatchSentences && jobs_ * backlog_.options.beam <= std::min(kBatchRows, max_rows);
    is_intra_op_ =
        engine_.model.weights_per_step >= kIntraOpMinWeights && (few || max_workers == 1) && helpers_.empty();

    ThreadReservation threads(engine_.idle_threads, is_intra_op_ ? 1 : max_workers - Index(helpers_.size()));
    const Index workers = helpers_.size() + threads.count();
    backlog_.sentences_per_worker = divide_up(jobs_, workers);
    backlog_.kv_bytes_per_worker = kKVCacheBytes / workers;
    try {
      for (; threads.count() > 1; threads.hand_over()) {
        std::list<Helper> one(1);
        one.front().thread = std::thread([this, &helper = one.front()] { help(helper); });
        helpers_.splice(helpers_.end(), one);
      }
    } catch (const std::system_error&) {  // the system refuses more, so fewer must do
    }
  }

  // A helper ends when it finds nothing to do, so that none ever waits.
  void help(Helper& helper) {
    exception_.capture([&] {
      [[maybe_unused]] const FlushDenormals flush;
      const std::function<bool()> goes_on = [&] { return !is_stopping(); };
      Worker worker(backlog_, 1, &helper.is_dismissed);
      while (!helper.has_retired) {
        while (worker.step(goes_on)) continue;
        const std::lock_guard lock(backlog_.mutex);
        helper.has_retired = backlog_.waiting.empty() || helper.is_dismissed || is_stopping();
      }
    });
    ++engine_.idle_threads;
  }

  void work_until_done(const std::vector<Job>& jobs, const std::function<void()>& poll) {
    using Clock = std::chrono::steady_clock;
    [[maybe_unused]] const FlushDenormals flush;
    auto next_poll = Clock::now() + kPollInterval;
    const std::function<bool()> goes_on = [&] {
      if (Clock::now() >= next_poll) {
        poll();
        next_poll = Clock::now() + kPollInterval;
      }
      return !is_stopping();
    };
    if (std::exchange(is_intra_op_, false)) {  // to the queue's end, since its threads would spin until the next call
      const ThreadReservation threads(engine_.idle_threads, kIntraOpMaxThreads);
      Worker worker(backlog_, threads.count());
      while (worker.step(goes_on)) continue;
    }

    auto undone = jobs.begin();
    const auto are_done = [&] {
      while (undone != jobs.end() && undone->is_done) ++undone;
      return undone == jobs.end();
    };
    const ThreadReservation own_thread(engine_.idle_threads, 1);
    for (bool is_busy = true; goes_on(); is_busy = own_worker_->step(goes_on)) {
      std::unique_lock lock(backlog_.mutex);
      if (is_busy ? are_done() : backlog_.progress.wait_for(lock, kPollInterval, are_done)) return;
      lock.unlock();
      if (!own_worker_) own_worker_.emplace(backlog_, 1);
    }
  }

  bool is_stopping() const { return is_closed_.load(std::memory_order_relaxed) || exception_.caught(); }

  void stop_helpers() {
    is_closed_ = true;
    for (Helper& helper : helpers_) helper.thread.join();
    helpers_.clear();
  }

  BatchingEngine& engine_;
  std::deque<Request> requests_;  // that are yet to be collected
  Index jobs_ = 0;                // in those
  std::multiset<Index> largest_;  // of each that has any
  Backlog backlog_;
  std::optional<Worker> own_worker_;
  std::list<Helper> helpers_;
  bool is_intra_op_ = false;
  std::atomic<bool> is_closed_{false};
  FirstException exception_;
};

std::unique_ptr<Queue> BatchingEngine::open_queue(const SearchOptions& options) {
  const bool forked = process.exchange(process_id()) != process_id();
  if (forked) idle_threads = threads;  // the calls that held them stayed behind
  return std::make_unique<BatchingQueue>(*this, options);
}

std::unique_ptr<Engine> load_engine(const ModelSettings& settings, Safetensors& weights, bool fp32, int threads) {
  ThreadPool pool(std::min<Index>(threads, kIntraOpMaxThreads));
  return std::make_unique<BatchingEngine>(settings, weights, fp32, threads, pool);
}

}  // namespace

// A constant, so that none of this build's instructions runs before the processor is known to have them.
extern constexpr Backend kBackend{load_engine, measure_peak};

}  // namespace dragoman::DRAGOMAN_ISA
