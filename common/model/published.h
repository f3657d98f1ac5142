// What clients compile themselves and share: packages, and lists of pointers to them. Neither the
// daemon nor the local cache looks into a package or a note.
#pragma once

#include "common/base/codec.h"

namespace archd::impl {

struct Pointer {
  std::string note;
  Digest package;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.note}, Field{2, m.package}); }
};

struct PointerList {
  static constexpr size_t kMaxPointers = 16;

  std::vector<Pointer> pointers;  // Newest first, each with another note.

  void Prepend(const Pointer& pointer) {
    std::erase_if(pointers, [&](const Pointer& old) { return old.note == pointer.note; });
    pointers.insert(pointers.begin(), pointer);
    if (pointers.size() > kMaxPointers) pointers.pop_back();
  }
  static void Fields(auto& m, auto visit) { visit(Field{1, m.pointers}); }
};

// Asks for a pointer with this note in the list under this key.
struct Link {
  Digest list;
  std::string note;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.list}, Field{2, m.note}); }
};

}  // namespace archd::impl
