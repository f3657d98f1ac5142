// Takes requests from their sources to images: through bundles, the local cache and the daemon.
// Everything that archd's clients fetch comes this way.
#pragma once

#include <deque>
#include <variant>

#include "client/core/connection.h"
#include "client/core/counters.h"
#include "client/core/journal.h"
#include "client/core/local_cache.h"

namespace archd::impl {

// For one thread at a time, but for Cancel.
class Resolution {
 public:
  using Answer = std::variant<std::shared_ptr<const Image>, Error>;
  // Called exactly once for each request.
  using Deliver = std::function<void(size_t request, Answer)>;

  // `config` must outlive this.
  Resolution(const Config& config, std::vector<Request> requests, Deliver deliver);

  // Delivers what the local cache holds, and what is wrong with a request. False if more is to
  // come from ResolveRemotely. With `cache_only`, the daemon is asked only whether what the cache
  // holds is still valid.
  bool ResolveLocally(bool cache_only);
  void ResolveRemotely(Deadline deadline);
  void Cancel();

 private:
  struct Outdated {
    Digest key;
    Result result;
  };
  // A source to compile, or a link.
  struct Step {
    size_t request = 0;
    Input input;
    std::optional<Outdated> outdated;  // Good enough if the daemon does not answer.
    bool unchecked = false;            // It is in the cache, which is due to ask for the epoch.
    bool in_fallback = false;          // It is in the cache of the next peer.
    std::optional<Image> image;
    int rounds = 0;

    bool is_cached() const { return outdated || unchecked || in_fallback; }
  };
  struct Progress {
    std::vector<Step*> units;
    size_t unfinished = 0;
    bool delivered = false;
  };
  struct Peer {
    Peer(const Config& config, const Endpoint& endpoint)
        : cache(config, endpoint), connection(endpoint) {}

    LocalCache cache;
    Connection connection;
  };

  void Begin(size_t request, Input input);
  bool TryBundles(Step& step);
  bool TryLocally(Step& step);
  void TryAllLocally();
  void FailUncached();
  void NoteServed(const Digest& key, const Result& result) const;
  void Finish(Step& step, Result result, Origin origin);
  void Conclude(size_t request, Answer answer);
  void Guarded(size_t request, const std::function<void()>& work);
  std::vector<Step*> Pending();
  bool UseOutdated();
  void Settle(Peer& peer);

  // These are in exchange.cc.
  void Converse(Peer& peer, Deadline deadline);
  bool DoWithout(Peer& peer);
  void Exchange(Peer& peer, const Connection::Patience& patience);
  void Accept(Peer& peer, Step& step, uint64_t epoch, const Outcome& outcome);
  void Upload(Peer& peer, const std::vector<Step*>& steps, const std::vector<Digest>& digests,
              Connection::Patience patience);

  const Config& config_;
  std::vector<Request> requests_;
  const Deliver deliver_;
  std::vector<std::shared_ptr<const Bundle>> bundles_;
  std::deque<Peer> peers_;
  // Only its cache is read: the fallback's results are for when the server does not answer.
  Peer* current_ = nullptr;
  bool cache_only_ = false;
  std::optional<Workspace> workspace_;
  std::deque<Step> steps_;
  std::vector<Progress> progress_;
  Counts counts_;
  JournalPage page_;
  FileSetTable page_sets_{page_.file_sets};
  Clock::time_point last_reply_;
};

}  // namespace archd::impl
