// What passes between a client and its agent, in frames on a Unix socket.
//
// gRPC lives in the agent, a process of its own: it does not survive fork, and a second Protobuf
// crashes programs that bring theirs. The agent does not look into the messages that it relays.
#pragma once

#include "client/core/config.h"
#include "common/base/locations.h"

namespace archd::impl {

// The caller's private daemon, and how to start it. The agent's own environment and install are
// those of whoever started it.
struct PrivateDaemon {
  std::string socket;
  std::string program;
  Strings environment;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.socket}, Field{2, m.program}, Field{3, m.environment});
  }
};

struct RelayCall {
  Endpoint endpoint;
  std::string method;
  std::string_view request;
  uint64_t silence_ms = 0;  // After this, the client gives up.
  bool once = false;        // It must not be tried again, here or on another replica.
  PrivateDaemon daemon;     // If the endpoint is private.
  // In place of a method: the agent asks for the epoch, notes it in this file, and sends nothing.
  std::string epoch_file;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.endpoint}, Field{2, m.method}, Field{3, m.request}, Field{4, m.silence_ms},
          Field{5, m.once}, Field{6, m.daemon}, Field{7, m.epoch_file});
  }
};

// One for each reply, then one with `ended` set.
struct RelayEvent {
  std::string_view reply;
  bool ended = false;
  Code code = Code::kOk;
  std::string message;
  bool still_trying = false;  // No reply: the call moves to another replica.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.reply}, Field{2, m.ended}, Field{3, m.code}, Field{4, m.message},
          Field{5, m.still_trying});
  }
};

inline std::string AgentSocket() { return SocketPrefix() + "agent.sock"; }

// The hidden command of archctl that is the agent. Its first connection is on descriptor 3.
inline constexpr const char* kAgentCommand = "--agent";

}  // namespace archd::impl
