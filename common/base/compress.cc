#include "common/base/compress.h"

#include <zstd.h>

#include <memory>

#include "common/base/buffer.h"
#include "common/base/error.h"

namespace archd::impl {

std::string Compress(std::string_view bytes, int level, std::string_view reference) {
  constexpr size_t kUsualWindow = 2 << 20;
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  if (bytes.size() + reference.size() > kUsualWindow)
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
  ZSTD_CCtx_refPrefix(context.get(), reference.data(), reference.size());
  std::string frame = Zeros(ZSTD_compressBound(bytes.size()));
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) Fail(Code::kInternal, "zstd: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

std::string Decompress(std::string_view frame, std::string_view reference) {
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > 1ULL << 30) Fail(Code::kInvalid, "a record states no size that it could have");
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  ZSTD_DCtx_refPrefix(context.get(), reference.data(), reference.size());
  std::string bytes = Zeros(size);
  if (ZSTD_decompressDCtx(context.get(), bytes.data(), size, frame.data(), frame.size()) != size)
    Fail(Code::kInvalid, "a record does not unpack");
  return bytes;
}

}  // namespace archd::impl
