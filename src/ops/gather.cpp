#include "edgewise/reduce.h"
#include "ops/checks.h"
#include "ops/copy_rows.h"
#include "ops/row_groups.h"

namespace edgewise {

void gather(Input src, Groups groups, Output out, Executor& executor) {
  check_array("gather", "src", src, like(src, src.rows));
  check_array("gather", "out", out, like(src, out.rows));
  check_groups("gather", groups, out.rows, src.rows, executor);
  const std::int64_t bytes = src.row_bytes();
  for_each_grouped_block(
      groups, out, executor,
      [&](std::int64_t batch, std::int64_t row, std::int64_t count, const std::int64_t* owners) {
        const char* from = static_cast<const char*>(src.at(batch * src.rows));
        copy_rows(
            count, bytes, [=](std::int64_t i) { return from + owners[i] * bytes; },
            out.at(batch * out.rows + row), bytes);
      });
}

}  // namespace edgewise
