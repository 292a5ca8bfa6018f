// Shares a request among threads, and keeps each thread's batch full.
#pragma once

#include <functional>

#include "model.h"
#include "sentence.h"

namespace dragoman::engine {

class Engine {
 public:
  Engine(const Settings& settings, const Stored& stored, int threads);

  // Answers every job. The calling thread calls `poll` now and then, which may throw to stop them all.
  // Calls may overlap: each runs on its own thread, and on those of the `threads` that the others left idle.
  void run(std::vector<Job>& jobs, const Method& method, const std::function<void()>& poll);

  const Settings& settings() const { return model_->settings; }
  // The tokens that the encoder and the decoder have read, in all.
  std::atomic<Index> encoded{0}, decoded{0};

 private:
  std::unique_ptr<const Model> model_;
  const int threads_;
  std::atomic<int> idle_, process_;
};

}  // namespace dragoman::engine
