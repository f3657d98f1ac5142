// One call of Resolve, from its request to its last reply.
#pragma once

#include "server/resolve/resolver.h"

namespace archd::impl {

// For one thread at a time. It never waits: where it needs the toolkits, the bucket or a compile,
// it returns, and has `wake` called when it is worth asking again.
class BatchResolution {
 public:
  // A ResolveReply whose outcomes are shared.
  struct Reply {
    uint64_t epoch = 0;
    std::vector<Answer> answers;
    std::vector<Digest> missing;
    bool last = false;
  };
  struct Counts {
    uint64_t hits = 0;
    uint64_t compiled = 0;
    uint64_t failed = 0;
  };

  // Throws for a request that is wrong as a whole.
  BatchResolution(Resolver& resolver, Caller caller, ResolveRequest request, Wake wake);

  // What is ready, which may be nothing. Not to be called after the last reply.
  Reply Next();
  const Counts& counts() const { return counts_; }

 private:
  // The stages of a batch, in order.
  enum class Phase { kToolkits, kHotTier, kBucket, kHints, kSubmit, kCompiles, kDone };
  struct SharedFiles {
    std::shared_ptr<const FileSet> files;
    Digest digest;
    bool checked = false;
  };

  // Each of these says whether its phase is over.
  bool Advance();
  bool FindToolkits();
  bool SearchHotTier();
  bool SearchTiers(EntryKind kind);
  bool SubmitMisses();
  bool CollectCompiles();

  void LookUp(uint32_t index);
  bool Guarded(uint32_t index, const auto& work);
  std::vector<StoreKey> KeysOf(const Miss& miss, EntryKind kind) const;
  void Serve(uint32_t index, EntryKind kind, std::string record);
  void Prepare(Miss& miss);
  void Require(const Digest& blob);
  void Compile();
  void Add(Answer answer);

  Resolver& resolver_;
  const Resolver::Parts& parts_;
  const Caller caller_;
  const Wake wake_;
  std::vector<Action> actions_;
  std::vector<SharedFiles> file_sets_;
  std::shared_ptr<const ToolkitSet> toolkits_;
  uint64_t epoch_ = 0;

  Phase phase_ = Phase::kToolkits;
  size_t next_ = 0;  // The action or miss that the phase has come to.
  std::vector<Miss> misses_;
  std::vector<bool> served_;  // By action.
  std::deque<std::pair<uint32_t, TieredStore::Download>> downloads_;
  std::unordered_set<Digest> required_;
  std::vector<Digest> missing_;
  bool hinted_ = false;
  std::optional<Scheduler::Subscription> subscription_;
  std::shared_ptr<void> offer_;
  size_t compiling_ = 0;

  std::deque<Answer> ready_;
  size_t ready_bytes_ = 0;
  Counts counts_;
  uint64_t saved_ms_ = 0;
};

}  // namespace archd::impl
