// Continuous batching: shares a request among threads, and refills a finished sentence's place at the next step.
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "engine/backend/beam_search.h"
#include "engine/backend/sampling.h"
#include "engine/backend/transformer.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// A step takes enough rows to hide the fetching of the weights. More would only push the keys out of the CPU's cache.
constexpr Index kBatchRows = 60, kBatchSentences = 36;
constexpr Index kBatchRecordings = 12;      // whose keys and values then outweigh the weights
constexpr Index kEncoderBatchTokens = 192;  // at least
// For one call, were every sentence in hand to reach its limit. One sentence may need more alone.
constexpr Index kKVCacheBytes = Index(1) << 30;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

// Intra-op parallelism, where threads share each layer, pays only for a few rows of a large model.
constexpr Index kIntraOpMinWeights = 3'000'000;  // a smaller model's layers take less time than threads need to meet
constexpr Index kIntraOpRowsPerThread = 12;      // with more, each thread does better with a batch of its own
constexpr Index kIntraOpMaxThreads = 8;          // since a layer has only a few blocks

struct Request {
  const Model& model;
  const SearchOptions& options;
  std::vector<Job*> queue;  // the longest first, so that the last to finish are short
  std::atomic<std::size_t> next{0};
  const Silence* silence = nullptr;  // if it pads any source
  Index sentences_per_worker = 0;    // the most that one holds, so that a small request is spread too
  Index kv_bytes_per_worker = 0;
  std::atomic<Index> tokens_encoded{0}, tokens_decoded{0};
  FirstException exception;

  Index max_kv_bytes(const Job& job) const {
    const Index entries =
        (is_long(job) ? 0 : job.source_length()) + job.target.size() + options.beam * (job.max_tokens + 1);
    const Index packed = is_long(job) ? LongEncoder::memory_words(model, job) : 0;
    return (packed + entries * model.settings.decoder_layers * kv_entry_words(model)) * sizeof(Word);
  }
};

std::unique_ptr<Search> make_search(const Model& model, const SearchOptions& options) {
  if (options.teacher_forcing) return std::make_unique<TeacherForcing>(model, options);
  if (options.method == DRAGOMAN_BEAM) return std::make_unique<BeamSearch>(model, options);
  if (options.method == DRAGOMAN_SAMPLING) return std::make_unique<Sampling>(model, options);
  return std::make_unique<GreedySearch>(model, options);
}

// One batch, and the decoding loop over it.
class Worker {
 public:
  // `poll` is called between steps, and between the encoder's batches.
  Worker(Request& request, int threads, std::function<void()> poll)
      : request_(request),
        poll_(std::move(poll)),
        pool_(threads),
        transformer_(request.model, request.silence, pool_),
        output_layer_(request.model, request.options, pool_),
        search_(make_search(request.model, request.options)) {}

  // One token for each sentence in the batch. Returns false when none is left.
  bool step() {
    poll_();
    refill();
    if (batch_.empty() || request_.exception.caught()) return false;
    const Activations& states = transformer_.decode(batch_);
    request_.tokens_decoded += states.rows();

    std::vector<Prediction>& rows = output_layer_.rows(states.rows());
    for (const auto& sentence : batch_)
      for (std::size_t i = 0; i < sentence->beams.size(); ++i)
        search_->processors().prepare(*sentence, sentence->beams[i], rows[sentence->first_row + i]);
    output_layer_.predict(states);

    for (auto& sentence : batch_) {
      for (std::size_t i = 0; i < sentence->beams.size(); ++i)
        search_->processors().complete(*sentence, sentence->beams[i], rows[sentence->first_row + i]);
      search_->step(*sentence, &rows[sentence->first_row]);
      if (!sentence->finished()) continue;
      kv_bytes_ -= request_.max_kv_bytes(*sentence->job);
      transformer_.release(*sentence);
      sentence.reset();
    }
    batch_.erase(std::remove(batch_.begin(), batch_.end(), nullptr), batch_.end());
    return true;
  }

 private:
  void refill() {
    const Index most =
        std::min(request_.sentences_per_worker, request_.model.settings.speech ? kBatchRecordings : kBatchSentences);
    const Index capacity = std::clamp<Index>(kBatchRows / request_.options.beam, 1, most);
    while (Index(batch_.size()) < capacity && kv_bytes_ < request_.kv_bytes_per_worker) {
      if (encoded_.empty()) encode_more();
      if (encoded_.empty()) return;
      kv_bytes_ += request_.max_kv_bytes(*encoded_.back()->job);
      batch_.push_back(std::move(encoded_.back()));
      encoded_.pop_back();
    }
  }

  void encode_more() {
    Index tokens = 0;
    while (tokens < kEncoderBatchTokens && Index(batch_.size() + encoded_.size()) < request_.sentences_per_worker) {
      const std::size_t number = request_.next++;
      if (number >= request_.queue.size() || request_.exception.caught()) break;
      Job& job = *request_.queue[number];
      if (request_.options.return_attention)
        job.attention.resize(request_.model.settings.decoder_layers * job.target.size() * job.source_length());
      tokens += job.source_length();
      encoded_.push_back(std::make_unique<Sentence>(request_.model, job));
    }
    if (tokens > 0) transformer_.encode(encoded_);
    request_.tokens_encoded += tokens;
    poll_();
  }

  Request& request_;
  const std::function<void()> poll_;
  ThreadPool pool_;
  Transformer transformer_;
  OutputLayer output_layer_;
  std::unique_ptr<Search> search_;
  Sentences batch_, encoded_;  // being decoded; waiting for a place
  Index kv_bytes_ = 0;         // that the batch may come to need
};

// Runs the workers to the end: one on the calling thread, which also polls, and each other on a new thread.
void run_workers(Request& request, int workers, int threads_each, const std::function<void()>& poll) {
  using Clock = std::chrono::steady_clock;
  const auto work = [&](int thread) {
    request.exception.capture([&] {
      [[maybe_unused]] const FlushDenormals flush;
      auto next_poll = Clock::now() + kPollInterval;
      Worker worker(request, threads_each, [&] {
        if (thread > 0 || Clock::now() < next_poll) return;
        poll();
        next_poll = Clock::now() + kPollInterval;
      });
      while (worker.step()) continue;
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
    return wake.wait_for(lock, kPollInterval, [&] { return finished == others.size(); });
  };
  while (!all_finish_soon()) request.exception.capture(poll);
  for (std::thread& thread : others) thread.join();
}

// A call's part of the engine's threads: its own, whether or not one is idle, and up to `wanted` in all.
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

 private:
  std::atomic<int>& idle_;
  int count_;
};

class BatchingEngine : public Engine {
 public:
  BatchingEngine(const ModelSettings& settings, Safetensors& weights, bool fp32, int threads, ThreadPool& pool)
      : model_(settings, weights, fp32, pool), threads_(threads), idle_threads_(threads), process_(process_id()) {}

  const std::vector<int>& output_tokens() const override { return model_.tokens; }

  void run(std::vector<Job>& jobs, const SearchOptions& options, const std::function<void()>& poll) override {
    const Index count = jobs.size();
    if (count == 0) return;
    const bool forked = process_.exchange(process_id()) != process_id();
    if (forked) idle_threads_ = threads_;  // the calls that held them stayed behind

    Request request{model_, options};
    Index largest = 1;
    for (Job& job : jobs) {
      request.queue.push_back(&job);
      largest = std::max(largest, request.max_kv_bytes(job));
    }
    std::stable_sort(request.queue.begin(), request.queue.end(),
                     [](const Job* a, const Job* b) { return a->source_length() > b->source_length(); });

    const Index max_workers = std::clamp<Index>(kKVCacheBytes / largest, 1, std::min<Index>(count, threads_));
    const Index intra_op_threads = std::min<Index>(threads_, kIntraOpMaxThreads);
    const bool few = count <= kBatchSentences &&
                     count * options.beam <= std::min(kBatchRows, kIntraOpRowsPerThread * intra_op_threads);
    const bool intra_op = model_.weights_per_step >= kIntraOpMinWeights && (few || max_workers == 1);
    const ThreadReservation threads(idle_threads_, intra_op ? intra_op_threads : max_workers);
    const int workers = intra_op ? 1 : threads.count();
    request.sentences_per_worker = divide_up(count, workers);
    request.kv_bytes_per_worker = kKVCacheBytes / workers;

    if (Silence::pads(model_.settings, *request.queue.back())) request.silence = &silence(threads.count());
    run_workers(request, workers, threads.count() / workers, poll);
    tokens_encoded += request.tokens_encoded;
    tokens_decoded += request.tokens_decoded;
    request.exception.rethrow();
  }

 private:
  const Silence& silence(int threads) {
    std::call_once(silence_flag_, [&] {
      [[maybe_unused]] const FlushDenormals flush;
      ThreadPool pool(std::min<Index>(threads, kIntraOpMaxThreads));
      silence_.emplace(model_, pool);
    });
    return *silence_;
  }

  const Model model_;
  std::optional<Silence> silence_;
  std::once_flag silence_flag_;
  const int threads_;
  std::atomic<int> idle_threads_, process_;
};

std::unique_ptr<Engine> load_engine(const ModelSettings& settings, Safetensors& weights, bool fp32, int threads) {
  ThreadPool pool(std::min<Index>(threads, kIntraOpMaxThreads));
  return std::make_unique<BatchingEngine>(settings, weights, fp32, threads, pool);
}

}  // namespace

// A constant, so that none of this build's instructions runs before the processor is known to have them.
extern constexpr Backend kBackend{load_engine, measure_peak};

}  // namespace dragoman::DRAGOMAN_ISA
