// Ties uploaded files to the name of the source that they came with.
#pragma once

#include "server/resolve/jobs.h"

namespace archd::impl {

// Lets a purge of the source find its files, also while it compiles and if it never builds.
void NoteUploads(Tiers& store, const Miss& miss);

}  // namespace archd::impl
