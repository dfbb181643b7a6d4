#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>

#include "ingest/ingest.h"
#include "runtime/memory.h"
#include "runtime/message.h"

namespace edgewise {
namespace {

constexpr std::size_t kShortName = 8;
constexpr std::uint32_t kNoValue = std::numeric_limits<std::uint32_t>::max();
// The table by value may have this many places, and some more for each name.
constexpr std::int64_t kFreePlaces = 1 << 22;
constexpr std::int64_t kPlacesPerName = 8;

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

std::string_view trimmed(std::string_view name) {
  while (!name.empty() && is_blank(name.front())) name.remove_prefix(1);
  while (!name.empty() && is_blank(name.back())) name.remove_suffix(1);
  return name;
}

std::uint64_t key_of(std::string_view name, const char* end_of_text) {
  if (name.size() > kShortName) return std::hash<std::string_view>()(name);
  std::uint64_t key = 0;
  if (name.empty()) return key;
  // A copy of a fixed size is one load.
  if (name.data() + kShortName <= end_of_text) {
    std::memcpy(&key, name.data(), kShortName);
  } else {
    std::memcpy(&key, name.data(), name.size());
  }
  return key << (8 * (kShortName - name.size()));
}

/// With small pages, nearly every look-up in a large table would miss the TLB too.
template <typename T>
std::vector<T> table_of(std::size_t size, const T& empty) {
  std::vector<T> table;
  table.reserve(size);
  advise_huge_pages(table.data(), static_cast<std::int64_t>(size * sizeof(T)));
  table.resize(size, empty);
  return table;
}

/// Of up to eight digits with no leading zero, which `key` holds. All are converted at once.
std::uint32_t value_of(std::string_view name, std::uint64_t key) {
  constexpr std::uint64_t kEach = 0x0101010101010101;
  if (name.empty() || name.size() > kShortName || (name[0] == '0' && name.size() > 1)) {
    return kNoValue;
  }
  key ^= (kEach * '0') << (8 * (kShortName - name.size()));
  if (((key | (key + (kEach * 6))) & (kEach * 0xF0)) != 0) return kNoValue;
  key = ((key * 10) + (key >> 8)) & 0x00FF00FF00FF00FF;
  key = ((key * 100) + (key >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<std::uint32_t>((key * 10000) + (key >> 32));
}

}  // namespace

std::size_t NameTable::home_of(std::uint64_t key) const {
  key = (key ^ (key >> 32)) * 0x9E3779B97F4A7C15;
  return (key ^ (key >> 32)) & (slots_.size() - 1);
}

std::int32_t NameTable::find(std::string_view name, std::uint64_t key, bool grows) {
  std::size_t place = home_of(key);
  for (; slots_[place].number >= 0; place = (place + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[place];
    if (slot.key != key || slot.length != name.size()) continue;
    if (name.size() <= kShortName || text().substr(ends_[slot.number], slot.length) == name) {
      return slot.number;
    }
  }
  if (!grows) return -1;
  const std::int32_t number = append(name);
  slots_[place] = {key, number, static_cast<std::uint32_t>(name.size())};
  if (5 * ++hashed_ > 3 * std::ssize(slots_)) grow();
  return number;
}

std::int32_t NameTable::find_numeral(std::string_view name, std::uint64_t key, std::uint32_t value,
                                     bool grows) {
  if (value >= by_value_.size()) {
    if (value >= kFreePlaces + (kPlacesPerName * size())) return find(name, key, grows);
    const auto known = std::exchange(by_value_, table_of(std::bit_ceil(value + 1), -1));
    std::ranges::copy(known, by_value_.begin());
  }
  std::int32_t number = find(name, key, false);
  if (number < 0 && grows) number = append(name);
  by_value_[value] = number;
  return number;
}

std::int32_t NameTable::append(std::string_view name) {
  require(size() < std::numeric_limits<std::int32_t>::max(), "import: there are over 2^31 nodes");
  text_ += name;
  ends_.push_back(std::ssize(text_));
  return static_cast<std::int32_t>(size() - 1);
}

void NameTable::grow() {
  for (const Slot& slot : std::exchange(slots_, table_of(2 * slots_.size(), Slot()))) {
    if (slot.number < 0) continue;
    std::size_t place = home_of(slot.key);
    while (slots_[place].number >= 0) place = (place + 1) & (slots_.size() - 1);
    slots_[place] = slot;
  }
}

void NameTable::encode(std::string_view text, std::span<const std::int32_t> ends, bool grows,
                       std::int32_t* numbers) {
  require(!ends.empty() && ends.front() >= 0 && std::ranges::is_sorted(ends) &&
              ends.back() <= std::ssize(text),
          "import: the names' ends must ascend within their text");
  constexpr std::size_t kInFlight = 64;
  std::array<std::string_view, kInFlight> names;
  std::array<std::uint64_t, kInFlight> keys;
  std::array<std::uint32_t, kInFlight> values;
  for (std::size_t first = 0; first + 1 < ends.size(); first += kInFlight) {
    const std::size_t count = std::min(kInFlight, ends.size() - 1 - first);
    for (std::size_t i = 0; i < count; ++i) {
      const std::int32_t begin = ends[first + i];
      names[i] = trimmed({text.data() + begin, text.data() + ends[first + i + 1]});
      keys[i] = key_of(names[i], text.data() + text.size());
      values[i] = value_of(names[i], keys[i]);
      if (values[i] < by_value_.size()) {
        __builtin_prefetch(&by_value_[values[i]]);
      } else {
        __builtin_prefetch(&slots_[home_of(keys[i])]);
      }
    }
    for (std::size_t i = 0; i < count; ++i) {
      std::int32_t number = values[i] < by_value_.size() ? by_value_[values[i]] : -1;
      if (number < 0 && !names[i].empty()) {
        number = values[i] == kNoValue ? find(names[i], keys[i], grows)
                                       : find_numeral(names[i], keys[i], values[i], grows);
      }
      numbers[first + i] = number;
    }
  }
}

}  // namespace edgewise
