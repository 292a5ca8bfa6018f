// The word cache's part of the training kernels' module. kernels/words.py is its one caller.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "train/word_cache.h"

namespace dragoman::DRAGOMAN_ISA {

// The ids of some texts as int32, and how many each has as int64. `cut` gives the ids of a list of new words.
inline nanobind::tuple encode_words(WordCache& cache, nanobind::bytes data,
                                    nanobind::ndarray<const Index, nanobind::ndim<1>, nanobind::c_contig> offsets,
                                    nanobind::callable cut, const WordCache::Ids& closing) {
  namespace nb = nanobind;
  const Index *first = offsets.data(), *end = first + offsets.size();
  if (first == end || *first != 0 || end[-1] != Index(data.size()) ||
      std::adjacent_find(first, end, std::greater_equal()) != end)
    throw std::invalid_argument("offsets must rise from 0 to the number of bytes");
  {
    const char* const text = data.c_str();
    const nb::gil_scoped_release release;
    cache.read(text, first, end - first - 1);
  }
  nb::list words;
  for (const std::string& word : cache.new_words()) words.append(nb::bytes(word.data(), word.size()));
  const auto spellings = nb::cast<std::vector<WordCache::Ids>>(cut(words));
  if (spellings.size() != cache.new_words().size()) throw std::invalid_argument("each word needs its ids");
  WordCache::Ids ids;
  std::vector<Index> lengths;
  {
    const nb::gil_scoped_release release;
    cache.define(spellings);
    cache.write(closing, ids, lengths);
  }
  return nb::make_tuple(nb::bytes(ids.data(), ids.size() * sizeof ids[0]),
                        nb::bytes(lengths.data(), lengths.size() * sizeof lengths[0]));
}

inline void define_word_cache(nanobind::module_& module) {
  nanobind::class_<WordCache>(module, "WordCache")
      .def(nanobind::init())
      .def("encode", encode_words)
      .def_prop_ro("bytes", &WordCache::bytes);
}

}  // namespace dragoman::DRAGOMAN_ISA
