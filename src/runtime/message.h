// Error text.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace edgewise {

template <typename... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename Error = std::invalid_argument, typename... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    throw Error(message(parts...));
  }
}

}  // namespace edgewise
