/* The C API of Dragoman's inference engine: token ids or frames in, token ids out. docs/engine.md is its guide.
 *
 * - A function that can fail returns a status, and dragoman_last_error() says why. No exception crosses this API.
 * - Nothing that is passed in is needed after the call has returned, but for the bytes of dragoman_map_memory and
 *   the frames of dragoman_submit.
 * - Any number of threads may use one model at once. Nothing may use it while or after it is freed.
 */
#ifndef DRAGOMAN_H
#define DRAGOMAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum dragoman_status {
  DRAGOMAN_OK = 0,
  DRAGOMAN_INVALID_ARGUMENT, /* such as a token or an option that is out of range */
  DRAGOMAN_UNREADABLE,       /* a file cannot be opened */
  DRAGOMAN_DAMAGED,          /* the config or the weights are malformed, or do not fit each other */
  DRAGOMAN_UNSUPPORTED,      /* a model or an instruction set that the engine cannot run */
  DRAGOMAN_OUT_OF_MEMORY,
  DRAGOMAN_CANCELLED,
  DRAGOMAN_INTERNAL_ERROR
} dragoman_status;

/* Why this thread's last failed call failed, in one line. Valid until its next failure. */
const char* dragoman_last_error(void);

/* ---- Tokens ---- */

enum { DRAGOMAN_BOS = 1, DRAGOMAN_EOS = 2 };

typedef struct dragoman_tokens {
  const int32_t* ids;
  size_t length;
} dragoman_tokens;

/* What a speech model reads in place of tokens: log-mel frames, [positions][width]. A position of the encoder has a few
 * frames side by side: four of 40 bands, or for Whisper two.
 *
 * Where the model has pad_source, fewer positions than its window stand for a window that ends in silence. Only those
 * are computed, and the rest is taken from a silent window: much faster, and close to the whole window's result if they
 * end with half a second of silence themselves. */
typedef struct dragoman_frames {
  const void* values; /* finite */
  size_t positions, width;
  bool float16; /* if not, float32 */
} dragoman_frames;

/* ---- Models ---- */

typedef struct dragoman_model dragoman_model;

typedef enum dragoman_precision { DRAGOMAN_INT8 = 0, DRAGOMAN_FLOAT32 } dragoman_precision;

/* Zeros are the defaults, and so is a null pointer in place of the options. */
typedef struct dragoman_load_options {
  dragoman_precision precision;
  int32_t threads; /* the most that one call runs on, its caller included; by default 1 */
  const char* isa; /* such as "avx2", "neon-dot" or "portable"; by default the fastest that this processor has */
  /* A model that other code than Dragoman's own has built or trained is refused, since that code may compute something
   * else from the same weights. Set this only if you compare the results with that code's. */
  bool accept_custom;
} dragoman_load_options;

/* Each loader checks the settings, and the name, type, shape and finiteness of every tensor; but not the checksum.
 * `config` is the text of a config.json, of format 2 or 3, and the weights are a model.safetensors.
 * On failure *model is null. */
dragoman_status dragoman_load_folder(const char* folder, const dragoman_load_options* options, dragoman_model** model);
dragoman_status dragoman_load_file(const char* config, const char* weights_path, const dragoman_load_options* options,
                                   dragoman_model** model);
dragoman_status dragoman_load_memory(const char* config, const void* weights, size_t weights_bytes,
                                     const dragoman_load_options* options, dragoman_model** model);

/* A model file, which `dragoman export --to dragoman` writes. Its checksum is checked too. Its int8 weights are used
 * where they lie, so the file or the bytes must not change until the model is freed: replace a file by renaming another
 * over it. Bytes that start at a multiple of 64 are the fastest. */
dragoman_status dragoman_map_file(const char* path, const dragoman_load_options* options, dragoman_model** model);
dragoman_status dragoman_map_memory(const void* file, size_t file_bytes, const dragoman_load_options* options,
                                    dragoman_model** model);

/* Accepts null. */
void dragoman_free_model(dragoman_model* model);

/* Its pointers are valid as long as the model is. */
typedef struct dragoman_model_info {
  const char* isa;
  int32_t vocab_size, decoder_layers;
  int32_t max_positions;                  /* the longest target, with its EOS */
  dragoman_tokens output_tokens;          /* those that the model may write, in rising order */
  int64_t tokens_encoded, tokens_decoded; /* by all calls so far */
  int64_t logits_computed;                /* for those decoded. Screening or a shortlist spares the others */
  int32_t frame_width;                    /* of a speech model's dragoman_frames; 0 if the model reads text */
  int32_t source_positions;               /* the longest source, in tokens or in positions of frames */
} dragoman_model_info;

dragoman_model_info dragoman_get_info(const dragoman_model* model);

/* ---- Translating and scoring ---- */

typedef enum dragoman_method { DRAGOMAN_GREEDY = 0, DRAGOMAN_BEAM, DRAGOMAN_SAMPLING } dragoman_method;

enum { DRAGOMAN_LATEST_START = 50 };

/* Start from dragoman_default_search_options(). Where config.json has a key under "search", the name is the same. */
typedef struct dragoman_search_options {
  dragoman_method method;

  /* Greedy search */
  bool scored; /* if not, the softmax is skipped and log-probabilities are NaN */

  /* Beam search */
  int32_t beam;          /* the beam size */
  int32_t n_best;        /* the most hypotheses to return; 0 for all that finished */
  double length_penalty; /* hypotheses rank by log-probability / length to this power */
  bool stop_early;       /* as soon as `beam` hypotheses have finished */
  bool renormalize;      /* share the probability of what is forbidden or penalized among the other tokens */

  /* Sampling: temperature first, then top-k, then top-p */
  float temperature;
  int64_t top_k; /* 0 for all */
  float top_p;

  /* Logits processors, for every method */
  int32_t min_tokens, max_tokens; /* before EOS */
  int32_t no_repeat;              /* no n-gram of this size is written twice; 0 allows all */
  float repetition_penalty;       /* 1 for none */
  dragoman_tokens penalized;      /* what that penalty meets from the first step on */
  dragoman_tokens opening;        /* a forced prefix */
  dragoman_tokens banned;         /* suppressed tokens */
  dragoman_tokens banned_first;   /* suppressed straight after all that is forced */

  /* Whisper's, for speech models alone; each is a token, or 0 for none */
  int32_t no_speech; /* its probability goes into a dragoman_detection. It implies `scored` */
  /* The tokens from this one on are times. After what is forced come segments, each a time, text and a later time. The
   * first time is at most DRAGOMAN_LATEST_START tokens on, and the times together compete with the best other token. */
  int32_t first_timestamp;
} dragoman_search_options;

/* The model's own way of searching. The token lists are valid as long as the model is. */
dragoman_search_options dragoman_default_search_options(const dragoman_model* model);

/* Tokens that a translation is drawn towards, such as a translation memory's match. They may begin with BOS and end
 * with EOS. Token i gains bonuses[i][n] on its logit where a hypothesis ends with the n tokens that stand before it,
 * until the hypothesis holds that n-gram as often as the hint does up to there. Of all its bonuses, a token gets the
 * highest. Negative ones never lapse, and it gets the lowest of those as well. */
enum { DRAGOMAN_HINT_ORDERS = 4 };

typedef struct dragoman_hint {
  dragoman_tokens tokens;
  const float* bonuses; /* [tokens.length][DRAGOMAN_HINT_ORDERS], each within ±1000 */
} dragoman_hint;

typedef struct dragoman_source {
  dragoman_tokens tokens;  /* ending with EOS */
  int32_t max_tokens;      /* for this source, below max_positions; 0 for the most that the options and model allow */
  uint64_t seed;           /* for sampling */
  dragoman_tokens prefix;  /* forced, after the options' opening; of the model's output_tokens. One that the options
                              ban, such as a language's, is given, and adds nothing to the log-probability */
  dragoman_tokens choices; /* if there are any, the token after the prefix is one of them */
  const dragoman_hint* hints;
  size_t hint_count;
  dragoman_frames frames;    /* for a speech model, in place of `tokens` */
  dragoman_tokens languages; /* with no_speech: the likeliest of them at the first step is forced before the prefix */
  bool attention;            /* keep the best hypothesis's cross-attention, for dragoman_get_scores */
} dragoman_source;

/* During a call, its own thread asks is_cancelled(context) between decoding steps, about every 50 ms. */
typedef struct dragoman_cancellation {
  bool (*is_cancelled)(void* context);
  void* context;
} dragoman_cancellation;

typedef struct dragoman_results dragoman_results;

/* Pass all the sentences that you have: the engine batches them, and none's result depends on the others.
 * `options` and `cancellation` may be null. On failure *results is null. */
dragoman_status dragoman_translate(dragoman_model* model, const dragoman_source* sources, size_t count,
                                   const dragoman_search_options* options, const dragoman_cancellation* cancellation,
                                   dragoman_results** results);

/* The same in two halves, so that the caller can prepare and use other sentences while the model's idle threads work.
 * One thread at a time may use a queue, and it must be closed before its model is freed. A forked child must leave its
 * parent's queues alone. */
typedef struct dragoman_queue dragoman_queue;

dragoman_status dragoman_open_queue(dragoman_model* model, const dragoman_search_options* options,
                                    dragoman_queue** queue);
/* Does not wait for the search. Frames must last until their request is collected, or the queue closed. */
dragoman_status dragoman_submit(dragoman_queue* queue, const dragoman_source* sources, size_t count);
/* The results of the oldest request, or empty ones if there is none. The calling thread joins in the work until they
 * are there. After a failure, a cancellation included, it always fails. */
dragoman_status dragoman_collect(dragoman_queue* queue, const dragoman_cancellation* cancellation,
                                 dragoman_results** results);
/* Drops what is unfinished. Accepts null. */
void dragoman_close_queue(dragoman_queue* queue);

/* Teacher forcing: how likely each target is, given its source. Both end with EOS. */
dragoman_status dragoman_score(dragoman_model* model, const dragoman_tokens* sources, const dragoman_tokens* targets,
                               size_t count, bool attention, const dragoman_cancellation* cancellation,
                               dragoman_results** results);
dragoman_status dragoman_score_speech(dragoman_model* model, const dragoman_frames* sources,
                                      const dragoman_tokens* targets, size_t count, bool attention,
                                      const dragoman_cancellation* cancellation, dragoman_results** results);

/* What follows points into the results, which may outlive their model. An index out of range gives zeros. */

/* In int8 a search may screen the output layer, and then estimates the softmax's sum. dragoman_score never does. */
typedef struct dragoman_hypothesis {
  dragoman_tokens tokens; /* without EOS */
  double log_probability; /* of those and EOS, under the model and the hints: no temperature, nothing banned */
} dragoman_hypothesis;

/* Of dragoman_translate. Rank 0 is the best. A beam finds none if its options leave no token that it may write. */
size_t dragoman_count_hypotheses(const dragoman_results* results, size_t source);
dragoman_hypothesis dragoman_get_hypothesis(const dragoman_results* results, size_t source, size_t rank);

typedef struct dragoman_detection {
  float no_speech; /* the probability of that token at the first step */
  float language;  /* the chosen language's share of the probability of the source's `languages`; 1 if it has none */
  float forced;    /* the log-probability of that language and the prefix */
} dragoman_detection;

/* Of dragoman_translate, if the options have no_speech. */
dragoman_detection dragoman_get_detection(const dragoman_results* results, size_t source);

typedef struct dragoman_scores {
  const float* log_probabilities; /* one for each target token */
  size_t length;
  const float* attention; /* if asked for, cross-attention as a mean over the heads: [decoder layer][target][source] */
  size_t attention_length;
} dragoman_scores;

/* Of dragoman_score and dragoman_score_speech. Of a search there is only the attention, with a row for EOS too. */
dragoman_scores dragoman_get_scores(const dragoman_results* results, size_t pair);

/* Accepts null. */
void dragoman_free_results(dragoman_results* results);

/* ---- Benchmarking ---- */

/* The int8 multiply-adds a second of one thread that works in its registers alone. `isa` may be null. */
dragoman_status dragoman_measure_peak(const char* isa, double* products_per_second);

#ifdef __cplusplus
}
#endif

#endif /* DRAGOMAN_H */
