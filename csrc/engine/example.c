/* Translates one sentence of token ids, and scores the result:  dragoman-example MODEL 17 5 203 2
 * A speech model takes a file of log-mel frames, as raw float32:  dragoman-example MODEL FRAMES */
#include <dragoman.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(dragoman_status status) {
  if (status == DRAGOMAN_OK) return;
  fprintf(stderr, "%s\n", dragoman_last_error());
  exit(1);
}

static dragoman_frames read_frames(const char* path, dragoman_model_info info) {
  const size_t position_bytes = info.frame_width * sizeof(float);
  FILE* file = fopen(path, "rb");
  void* values = calloc(info.source_positions + 1, position_bytes); /* one more, so that too many are refused */
  if (!file || !values) {
    perror(path);
    exit(1);
  }
  const size_t positions = fread(values, position_bytes, info.source_positions + 1, file);
  fclose(file);
  return (dragoman_frames){.values = values, .positions = positions, .width = info.frame_width};
}

int main(int argc, char** argv) {
  enum { kMostTokens = 1024 };
  if (argc < 3 || argc - 2 > kMostTokens) {
    fprintf(stderr, "Usage: %s MODEL TOKEN_ID...   The last id is %d, for EOS.\n", argv[0], DRAGOMAN_EOS);
    return 2;
  }
  int32_t source_ids[kMostTokens], target_ids[kMostTokens];
  for (int i = 2; i < argc; ++i) source_ids[i - 2] = atoi(argv[i]);

  dragoman_model* model;
  const char* suffix = strrchr(argv[1], '.');
  const bool is_file = suffix && strcmp(suffix, ".dragoman") == 0;
  check((is_file ? dragoman_map_file : dragoman_load_folder)(argv[1], &(dragoman_load_options){.threads = 2}, &model));

  /* With the model's own way of searching, and at most twice as long as the source, plus ten. */
  const dragoman_model_info info = dragoman_get_info(model);
  fprintf(stderr, "Running on %s.\n", info.isa);
  const bool is_speech = info.frame_width > 0;
  dragoman_source source = {0};
  if (is_speech)
    source.frames = read_frames(argv[2], info);
  else
    source.tokens = (dragoman_tokens){source_ids, argc - 2};
  const int32_t limit = 2 * (is_speech ? source.frames.positions : source.tokens.length) + 10;
  const dragoman_search_options options = dragoman_default_search_options(model);
  if (limit < options.max_tokens && limit < info.max_positions) source.max_tokens = limit;
  dragoman_results* translations;
  check(dragoman_translate(model, &source, 1, &options, NULL, &translations));

  const dragoman_model_info after = dragoman_get_info(model);
  fprintf(stderr, "Computed %d logits a token.\n", (int)(after.logits_computed / after.tokens_decoded));

  const dragoman_tokens best = dragoman_get_hypothesis(translations, 0, 0).tokens;
  for (size_t i = 0; i < best.length; ++i) target_ids[i] = best.ids[i];
  target_ids[best.length] = DRAGOMAN_EOS;
  const dragoman_tokens target = {target_ids, best.length + 1};
  dragoman_results* scored;
  check(is_speech ? dragoman_score_speech(model, &source.frames, &target, 1, false, NULL, &scored)
                  : dragoman_score(model, &source.tokens, &target, 1, false, NULL, &scored));

  /* A line for each token: its id, and its log-probability. */
  const dragoman_scores scores = dragoman_get_scores(scored, 0);
  for (size_t i = 0; i < target.length; ++i) printf("%d %.9g\n", (int)target.ids[i], scores.log_probabilities[i]);

  dragoman_free_results(scored);
  dragoman_free_results(translations);
  dragoman_free_model(model);
  free((void*)source.frames.values);
  return 0;
}
