// One attribute of many graphs, read from Python's objects and joined.
#include <algorithm>
#include <vector>

#include "edgewise/batching.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

using Layout = nb::dlpack::dltensor;
using Items = nb::typed<nb::list, nb::any>;
/// A data set's tensor of all its graphs, and where each begins.
using Stored = std::optional<std::tuple<TensorHandle, TensorHandle>>;

/// The one stride that steps through dimensions [first, last), if there is such a stride.
std::optional<std::int64_t> common_stride(const Layout& view, int first, int last) {
  std::int64_t stride = 1;
  std::int64_t size = 1;
  for (int dim = last; dim-- > first;) {
    if (view.shape[dim] == 0) return 1;
    if (view.shape[dim] == 1) continue;
    if (size == 1) stride = view.strides[dim];
    if (view.strides[dim] != stride * size) return std::nullopt;
    size *= view.shape[dim];
  }
  return stride;
}

/// The pieces of an attribute. Each item is a graph's dictionary, its position in `stored`, or
/// the tensor itself. Without a `dim`, and for scalars, they are stacked.
class Attribute {
 public:
  Attribute(const nb::type_object& plain, std::optional<int> dim) : plain_(plain), dim_(dim) {}

  /// Returns whether all are plain CPU tensors that fit together, and need no gradient.
  bool read(const Items& items, nb::handle name, const Stored& stored) {
    std::optional<Piece> whole;
    std::optional<Tensor> bounds;
    pieces.reserve(items.size());
    for (nb::handle item : items) {
      std::optional<Piece> piece;
      if (!PyLong_CheckExact(item.ptr())) {
        piece = piece_of(PyDict_CheckExact(item.ptr()) ? PyDict_GetItem(item.ptr(), name.ptr())
                                                       : item.ptr());
      } else if (stored) {
        if (!whole) {
          whole = piece_of(std::get<0>(*stored));
          if (!whole || is_stacked_) return false;
          bounds.emplace(std::get<1>(*stored));
        }
        if (bounds) {
          piece = cut(*whole, span_of<std::int64_t>(*bounds), nb::cast<std::int64_t>(item));
        }
      }
      if (!piece) return false;
      pieces.push_back(*piece);
    }
    return !pieces.empty();
  }

  bool is_stacked() const { return is_stacked_; }

  nb::object offsets() const {
    nb::object tensor;
    std::int64_t* out = result_in(tensor).allocate(std::ssize(pieces) + 1);
    out[0] = 0;
    for (std::size_t i = 0; i < pieces.size(); ++i) out[i + 1] = out[i] + pieces[i].length;
    return tensor;
  }

  /// Whether adding these would keep the attribute's dtype and shape.
  bool takes(const Tensor& increments) const {
    const bool is_wide = dtype_ == nb::dtype<std::int64_t>();
    if (increments.dtype() != nb::dtype<std::int64_t>() || increments.ndim() == 0 ||
        increments.shape(0) != std::ssize(pieces)) {
      return false;
    }
    if (increments.ndim() == 1) return is_wide || dtype_ == nb::dtype<std::int32_t>();
    return is_wide && !is_stacked_ && sizes_.size() == 2 && axis_ == 1 && increments.ndim() == 3 &&
           increments.shape(1) == sizes_[0] && increments.shape(2) == 1;
  }

  nb::object allocated(const nb::callable& allocate) const {
    std::int64_t total = 0;
    for (const Piece& piece : pieces) total += piece.length;
    nb::list sizes;
    if (is_stacked_) sizes.append(total);
    for (int dim = 0; dim < std::ssize(sizes_); ++dim) {
      sizes.append(dim == axis_ ? total : sizes_[dim]);
    }
    return allocate(first_, *sizes);
  }

  std::vector<Piece> pieces;
  PieceShape shape;

 private:
  bool is_plain(nb::handle tensor) const {
    static const nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
    static const nb::handle is_neg = PyUnicode_InternFromString("is_neg");
    return tensor.is_valid() && tensor.type().is(plain_) &&
           nb::getattr(tensor, requires_grad).ptr() == Py_False &&
           tensor.attr(is_neg)().ptr() == Py_False;
  }

  bool take_form_of(nb::handle tensor, const Layout& view) {
    first_ = tensor;
    dtype_ = view.dtype;
    sizes_.assign(view.shape, view.shape + view.ndim);
    is_stacked_ = !dim_ || view.ndim == 0;
    const int dims = std::max(1, view.ndim);
    if (dim_ && (*dim_ < -dims || *dim_ >= dims)) return false;
    if (!is_stacked_) axis_ = (dim_.value_or(0) + dims) % dims;
    shape.item_bytes = view.dtype.bits / 8;
    for (int dim = 0; dim < view.ndim; ++dim) {
      if (dim != axis_) (dim < axis_ ? shape.outer : shape.inner) *= view.shape[dim];
    }
    // These kinds have a dtype of torch's for each width, and no lazy conjugate.
    using Code = nb::dlpack::dtype_code;
    const auto code = static_cast<Code>(view.dtype.code);
    return code == Code::Int || code == Code::Float || code == Code::Bfloat || code == Code::Bool ||
           view.dtype == nb::dtype<std::uint8_t>();
  }

  std::optional<Piece> piece_of(nb::handle tensor) {
    if (!is_plain(tensor)) return std::nullopt;
    Layout view;
    try {
      held_.push_back(nb::borrow(tensor));
      held_.push_back(describe_tensor(tensor, view));
    } catch (const nb::python_error&) {  // It is sparse, nested or quantized, or has no values.
      return std::nullopt;
    }
    if (!first_.is_valid() && !take_form_of(tensor, view)) return std::nullopt;
    if (view.device.device_type != nb::device::cpu::value || view.dtype != dtype_ ||
        view.ndim != std::ssize(sizes_) || (view.strides == nullptr && view.ndim > 0)) {
      return std::nullopt;
    }
    for (int dim = 0; dim < view.ndim; ++dim) {
      if (dim != axis_ && view.shape[dim] != sizes_[dim]) return std::nullopt;
    }
    const std::int64_t length = is_stacked_ ? 1 : view.shape[axis_];
    const auto outer = common_stride(view, 0, axis_);
    const auto inner = common_stride(view, axis_ + 1, view.ndim);
    // torch keeps the order of dimensions in images whose channels come last.
    const bool is_image = view.ndim + (is_stacked_ ? 1 : 0) > 3;
    if (!outer || !inner || (is_image && common_stride(view, 0, view.ndim) != 1) ||
        (view.data == nullptr && length * shape.outer * shape.inner > 0)) {
      return std::nullopt;
    }
    return Piece{static_cast<const char*>(view.data) + view.byte_offset, length, *outer,
                 is_stacked_ ? shape.inner : view.strides[axis_], *inner};
  }

  std::optional<Piece> cut(Piece whole, std::span<const std::int64_t> bounds,
                           std::int64_t graph) const {
    if (graph < 0 || graph >= std::ssize(bounds) - 1) return std::nullopt;
    const std::int64_t begin = bounds[graph];
    const std::int64_t end = bounds[graph + 1];
    if (begin < 0 || begin > end || end > whole.length) return std::nullopt;
    whole.data = static_cast<const char*>(whole.data) + begin * whole.stride * shape.item_bytes;
    whole.length = end - begin;
    return whole;
  }

  nb::handle plain_;
  std::optional<int> dim_;
  std::vector<nb::object> held_;
  nb::handle first_;
  nb::dlpack::dtype dtype_;
  std::vector<std::int64_t> sizes_;
  bool is_stacked_ = false;
  int axis_ = -1;
};

using NewTensor = nb::typed<nb::object, Tensor>;

std::optional<NewTensor> attribute_offsets(const nb::type_object& plain, const Items& items,
                                           const nb::str& name, const Stored& stored, int dim) {
  Attribute attribute(plain, dim);
  if (!attribute.read(items, name, stored) || attribute.is_stacked()) return std::nullopt;
  return attribute.offsets();
}

std::optional<std::tuple<NewTensor, NewTensor>> join_attribute(
    const nb::type_object& plain, const Items& items, const nb::str& name, const Stored& stored,
    std::optional<int> dim, MaybeTensor added, const nb::callable& allocate) {
  Attribute attribute(plain, dim);
  const OptionalTensor increments(added);
  if (!attribute.read(items, name, stored) || (increments && !attribute.takes(*increments))) {
    return std::nullopt;
  }
  const nb::object joined = attribute.allocated(allocate);
  const nb::object offsets = attribute.offsets();
  const Tensor out(joined);
  advise_huge_pages(out.data(), out.size() * attribute.shape.item_bytes);
  TorchExecutor executor{TorchExecutor::KeepingGil()};
  concatenate(attribute.pieces, attribute.shape, span_of<std::int64_t>(increments), out.data(),
              executor);
  return std::tuple<NewTensor, NewTensor>(joined, offsets);
}

/// Whether each dictionary among the items has just these keys, in this order.
bool have_names(const Items& items, const nb::typed<nb::tuple, nb::str, nb::ellipsis>& names) {
  for (nb::handle item : items) {
    if (PyLong_CheckExact(item.ptr())) continue;
    if (!PyDict_CheckExact(item.ptr()) || nb::len(item) != names.size()) return false;
    std::size_t at = 0;
    for (const auto [name, value] : nb::borrow<nb::dict>(item)) {
      if (!name.equal(names[at++])) return false;
    }
  }
  return true;
}

NewTensor graph_numbers(const Tensor& offsets) {
  const auto bounds = span_of<std::int64_t>(offsets);
  nb::object numbers;
  std::int64_t* out = result_in(numbers).allocate(bounds.empty() ? 0 : bounds.back());
  TorchExecutor executor;
  number_graphs(bounds, out, executor);
  return numbers;
}

TensorList cluster_edges(const Tensor& offsets, const Tensor& columns, const Tensor& part_offsets,
                         const Tensor& parts, bool columns_first) {
  const Clusters graph = {span_of<std::int64_t>(offsets), span_of<std::int64_t>(columns),
                          span_of<std::int64_t>(part_offsets)};
  return new_tensors<2>([&](const auto& results, Executor& executor) {
    join_clusters(graph, span_of<std::int64_t>(parts), columns_first, results[0], results[1],
                  executor);
  });
}

}  // namespace

void bind_batches(nb::module_& module) {
  module.def("attribute_offsets", attribute_offsets, "plain"_a, "items"_a, "name"_a,
             "stored"_a.none(), "dim"_a);
  module.def("join_attribute", join_attribute, "plain"_a, "items"_a, "name"_a, "stored"_a.none(),
             "dim"_a.none(), "increments"_a.none(), "allocate"_a);
  module.def("have_names", have_names, "items"_a, "names"_a);
  module.def("graph_numbers", with_tensors(graph_numbers), "offsets"_a);
  module.def("cluster_edges", with_tensors(cluster_edges), "offsets"_a, "columns"_a,
             "part_offsets"_a, "parts"_a, "columns_first"_a);
}

}  // namespace edgewise::bindings
