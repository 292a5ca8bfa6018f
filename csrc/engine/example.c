/* Translates one sentence of token ids, and scores the result:  dragoman-example MODEL 17 5 203 2 */
#include <dragoman.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(dragoman_status status) {
  if (status == DRAGOMAN_OK) return;
  fprintf(stderr, "%s\n", dragoman_last_error());
  exit(1);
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
  dragoman_source source = {.tokens = {source_ids, argc - 2}};
  const int32_t limit = 2 * (argc - 2) + 10;
  const dragoman_search_options options = dragoman_default_search_options(model);
  if (limit < options.max_tokens && limit < dragoman_get_info(model).max_positions) source.max_tokens = limit;
  dragoman_results* translations;
  check(dragoman_translate(model, &source, 1, &options, NULL, &translations));

  const dragoman_tokens best = dragoman_get_hypothesis(translations, 0, 0).tokens;
  for (size_t i = 0; i < best.length; ++i) target_ids[i] = best.ids[i];
  target_ids[best.length] = DRAGOMAN_EOS;
  const dragoman_tokens target = {target_ids, best.length + 1};
  dragoman_results* scored;
  check(dragoman_score(model, &source.tokens, &target, 1, false, NULL, &scored));

  /* A line for each token: its id, and its log-probability. */
  const dragoman_scores scores = dragoman_get_scores(scored, 0);
  for (size_t i = 0; i < target.length; ++i) printf("%d %.9g\n", (int)target.ids[i], scores.log_probabilities[i]);

  dragoman_free_results(scored);
  dragoman_free_results(translations);
  dragoman_free_model(model);
  return 0;
}
