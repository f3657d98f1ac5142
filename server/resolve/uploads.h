// Ties uploaded files to the name of the source that they came with.
#pragma once

#include "server/resolve/jobs.h"

namespace archd::impl {

// Stores the list of the source's headers, unless it is there. Returns its key.
StoreKey KeepFileSet(TieredStore& store, const Miss& miss);

// Lets a purge of the source find its files, also while it compiles and if it never builds.
void NoteUploads(TieredStore& store, const Miss& miss);

}  // namespace archd::impl
