// Rows of an embedding table, and their gradients, which touch no other row.
#include "kernels.h"
#include "team.h"

namespace dragoman {

void look_up(Matrix table, const Index* tokens, float scale, Matrix y) {
  share_out(y.rows, 256, [=](int, Range share) {
    for (Index row = share.begin; row < share.end; ++row)
      each_vector(y.columns, [=, from = table[tokens[row]], to = y[row]](Index i, auto lanes) {
        lanes.store(to + i, scale * lanes.load(from + i));
      });
  });
}

// Each token belongs to one thread, which adds its rows in their order.
void look_up_backward(Matrix d_y, const Index* tokens, float scale, Matrix d_table) {
  const int threads = threads_for(d_y.rows, 256);
  share_out(threads, 1, [=](int thread, Range) {
    for (Index row = 0; row < d_y.rows; ++row)
      if (tokens[row] % threads == thread) add_multiple(d_table[tokens[row]], d_y[row], scale, d_y.columns);
  });
}

}  // namespace dragoman
