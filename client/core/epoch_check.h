// Asks a daemon for its epoch, so that a local cache that only hits still hears of purges and of
// new toolkits.
#pragma once

#include "client/core/connection.h"
#include "client/core/epoch_file.h"

namespace archd::impl {

// Brings `file` up to date, and does not throw. A daemon that is away costs less than 100 ms. The
// agent then goes on asking by itself, so one that is only slow is heard by the next start.
void CheckEpoch(Connection& connection, EpochFile& file, Deadline deadline = kNever);

// Whether a daemon that was away when last asked still is. Costs what CheckEpoch does.
bool IsStillAway(Connection& connection, EpochFile& file, Deadline deadline = kNever);

// Waits for the epoch or a refusal, and notes it in `file`. Throws on any other outcome.
void AwaitEpoch(Connection& connection, EpochFile& file, const Connection::Patience& patience);

}  // namespace archd::impl
