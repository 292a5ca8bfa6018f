#include "engine.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "network.h"
#include "search.h"

namespace dragoman::engine {
namespace {

// A step takes enough rows to hide the fetching of the weights. More would only push the keys out of the cache.
constexpr Index kStepRows = 60, kStepSentences = 36;
// Of keys and values for one call, were every sentence in hand to reach its cap. One sentence may need more alone.
constexpr Index kCacheBytes = Index(1) << 30;
constexpr Index kEncodedAtOnce = 192;  // tokens, at least
// A smaller model's layers take less time than threads need to meet.
constexpr Index kWeightsForATeam = 3'000'000;
constexpr Index kRowsForATeam = 12;  // for each thread; with more, each does better alone
constexpr Index kLargestTeam = 8;    // since a layer has only a few blocks
constexpr auto kPollEvery = std::chrono::milliseconds(50);

struct Request {
  const Model& model;
  const Method& method;
  std::vector<Job*> jobs;  // the longest first, so that the last to finish are short
  Index share = 0;         // the most sentences that a worker holds, so that a small request is spread too
  Index room = 0;          // a worker's part of kCacheBytes
  std::atomic<std::size_t> next{0};
  std::atomic<Index> encoded{0}, decoded{0};
  Failure failure;

  Index most_bytes(const Job& job) const {
    const Index entries = job.source.size() + job.target.size() + method.width * (job.cap + 1);
    return entries * model.settings.decoder_layers * model.heads.entry_words() * sizeof(Word);
  }
};

class Worker {
 public:
  Worker(Request& request, int threads)
      : request_(request),
        team_(threads),
        network_(request.model, team_),
        search_(request.model, request.method, team_) {}

  // One token for each sentence in hand. Returns false when none is left.
  bool step() {
    refill();
    if (active_.empty() || request_.failure.happened()) return false;
    const Inputs& rows = network_.decode(active_);
    request_.decoded += rows.rows();
    search_.advance(active_, rows);
    for (auto& sentence : active_) {
      if (!sentence->beams.empty()) continue;
      bytes_ -= request_.most_bytes(*sentence->job);
      network_.forget(*sentence);
      sentence.reset();
    }
    active_.erase(std::remove(active_.begin(), active_.end(), nullptr), active_.end());
    return true;
  }

 private:
  void refill() {
    const Index most =
        std::clamp<Index>(kStepRows / request_.method.width, 1, std::min(request_.share, kStepSentences));
    while (Index(active_.size()) < most && bytes_ < request_.room) {
      if (ready_.empty()) encode_more();
      if (ready_.empty()) return;
      bytes_ += request_.most_bytes(*ready_.back()->job);
      active_.push_back(std::move(ready_.back()));
      ready_.pop_back();
    }
  }

  void encode_more() {
    Index tokens = 0;
    while (tokens < kEncodedAtOnce && Index(active_.size() + ready_.size()) < request_.share) {
      const std::size_t number = request_.next++;
      if (number >= request_.jobs.size() || request_.failure.happened()) break;
      Job& job = *request_.jobs[number];
      if (request_.method.attention)
        job.attention.resize(request_.model.settings.decoder_layers * job.target.size() * job.source.size());
      tokens += job.source.size();
      ready_.push_back(std::make_unique<Sentence>(job));
    }
    if (tokens) network_.encode(ready_);
    request_.encoded += tokens;
  }

  Request& request_;
  Team team_;
  Network network_;
  Search search_;
  Sentences active_, ready_;  // being decoded; encoded, and waiting for a place
  Index bytes_ = 0;           // that the active ones may need
};

// Takes a place for the calling thread, whether or not one is idle, and up to `wanted` in all.
class Places {
 public:
  Places(std::atomic<int>& idle, Index wanted) : idle_(idle) {
    int found = idle.load();
    do count = std::max<Index>(1, std::min<Index>(found, wanted));
    while (!idle.compare_exchange_weak(found, found - count));
  }
  ~Places() { idle_ += count; }
  int count;

 private:
  std::atomic<int>& idle_;
};

}  // namespace

Engine::Engine(const Settings& settings, const Stored& stored, int threads)
    : threads_(threads), idle_(threads), process_(getpid()) {
  Team team(std::min<Index>(threads, kLargestTeam));
  model_ = std::make_unique<Model>(settings, stored, team);
}

void Engine::run(std::vector<Job>& jobs, const Method& method, const std::function<void()>& poll) {
  const Index count = jobs.size();
  if (count == 0) return;
  if (process_.exchange(getpid()) != getpid()) idle_ = threads_;  // a fork left the calls that held them behind

  Request request{*model_, method};
  Index largest = 1;
  for (const Job& job : jobs) largest = std::max(largest, request.most_bytes(job));
  const Index apart = std::clamp<Index>(kCacheBytes / largest, 1, std::min<Index>(count, threads_));
  const Index team = std::min<Index>(threads_, kLargestTeam);
  const bool few = count <= kStepSentences && count * method.width <= std::min(kStepRows, kRowsForATeam * team);
  const bool together = model_->step_weights >= kWeightsForATeam && (few || apart == 1);
  const Places places(idle_, together ? team : apart);
  const int workers = together ? 1 : places.count;
  request.share = (count + workers - 1) / workers, request.room = kCacheBytes / workers;
  for (Job& job : jobs) request.jobs.push_back(&job);
  std::stable_sort(request.jobs.begin(), request.jobs.end(),
                   [](const Job* a, const Job* b) { return a->source.size() > b->source.size(); });

  const auto work = [&](int thread) {
    request.failure.guard([&] {
      [[maybe_unused]] const FlushDenormals flush;
      auto due = std::chrono::steady_clock::now() + kPollEvery;
      for (Worker worker(request, together ? places.count : 1); worker.step();) {
        if (thread > 0 || std::chrono::steady_clock::now() < due) continue;
        poll();
        due = std::chrono::steady_clock::now() + kPollEvery;
      }
    });
  };
  std::mutex mutex;
  std::condition_variable wake;
  std::size_t finished = 0;
  std::vector<std::thread> others = start_threads(workers - 1, [&](int thread) {
    work(thread);
    const std::lock_guard lock(mutex);
    ++finished;
    wake.notify_one();
  });
  work(0);
  const auto all_finish_soon = [&] {
    std::unique_lock lock(mutex);
    return wake.wait_for(lock, kPollEvery, [&] { return finished == others.size(); });
  };
  while (!all_finish_soon()) request.failure.guard(poll);
  for (std::thread& thread : others) thread.join();
  encoded += request.encoded, decoded += request.decoded;
  request.failure.rethrow();
}

}  // namespace dragoman::engine
