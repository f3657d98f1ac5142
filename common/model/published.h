// The cached results of tools, and the packages that clients publish with lists of pointers to
// them. Neither the daemon nor the local cache looks into a package or a note.
#pragma once

#include "common/base/codec.h"

namespace archd::impl {

struct Messages {
  std::string out;
  std::string err;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.out}, Field{2, m.err}); }
};

// Of a ToolAction that succeeded.
struct ActionResult {
  struct Output {
    std::string name;
    Digest digest;
    std::string record;  // The content. A daemon keeps that apart, under its digest.

    static void Fields(auto& m, auto visit) {
      visit(Field{1, m.name}, Field{2, m.digest}, Field{3, m.record});
    }
  };

  std::vector<Output> outputs;
  Messages messages;
  uint64_t millis = 0;
  bool by_daemon = false;  // Otherwise a client made it.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.outputs}, Field{2, m.messages}, Field{3, m.millis}, Field{4, m.by_daemon});
  }
};

struct KeyedResult {
  Digest key;
  ActionResult result;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.key}, Field{2, m.result}); }
};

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
