// The C interface. No exception passes it.
#pragma GCC visibility push(default)
#include "archd/archd.h"
#pragma GCC visibility pop
#include "client/core/batch.h"
#include "client/driver/module.h"
#include "common/image/names.h"

using namespace archd::impl;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming): these are the C interface's names.
struct archd_client {
  std::shared_ptr<const Config> config;
};

struct archd_batch {
  std::optional<Device> device;
  Batch batch;
};

struct archd_image {
  std::shared_ptr<const Image> image;
  std::optional<Device> device;
  std::string arch = image->result.target.ToString();
  std::string toolkit = image->result.toolkit.ToString();
};

struct archd_module {
  archd_image image;
  Module module;
};
// NOLINTEND(readability-identifier-naming)

namespace {

static_assert(static_cast<int>(Code::kInternal) == ARCHD_INTERNAL);

thread_local std::string last_error;

archd_status Guard(const auto& work) noexcept {
  try {
    work();
    return ARCHD_OK;
  } catch (const std::exception& error) {
    last_error = error.what();
    return static_cast<archd_status>(AsError(error).code());
  }
}

template <class T>
T& Required(T* pointer) {
  if (pointer == nullptr) Fail(Code::kInvalid, "a required argument is NULL");
  return *pointer;
}

// A caller built against an older header has a shorter struct, and one against a newer a longer.
template <class T>
size_t SharedSize(const T* theirs) {
  if (Required(theirs).size < 2 * sizeof(size_t))
    Fail(Code::kInvalid, "the `size` member of a struct is not set");
  return std::min(theirs->size, sizeof(T));
}

template <class T>
T CopyIn(const T* theirs) {
  T ours{};
  std::memcpy(&ours, theirs, SharedSize(theirs));
  return ours;
}

template <class T>
void CopyOut(T ours, T* theirs) {
  ours.size = SharedSize(theirs);
  std::memcpy(theirs, &ours, ours.size);
}

std::string Text(const char* text) { return text != nullptr ? text : ""; }

Strings List(const char* const* list) {
  Strings strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

template <class Map>
Map Pairs(const char* const* list) {
  Map pairs;
  for (; list != nullptr && *list != nullptr; list += 2) {
    if (list[1] == nullptr) Fail(Code::kInvalid, "'{}' has no value after it", list[0]);
    pairs.insert_or_assign(list[0], list[1]);
  }
  return pairs;
}

Request Convert(const archd_request& given, const std::function<const Device&()>& device) {
  Request request{Text(given.file),    std::nullopt,
                  Text(given.name),    Pairs<MemoryFiles>(given.headers),
                  List(given.options), List(given.kernels),
                  List(given.link),    ParseCompiler(Text(given.compiler))};
  if (given.source != nullptr) request.text = given.source;
  if (given.embedded != nullptr) request.embedded = Bundle::At(given.embedded);
  TargetSpec& spec = request.spec;
  spec.toolkit = CanonicalPin(Text(given.toolkit));
  spec.needs = Target::ParseList(Text(given.needs));
  if (given.virtual_arch != nullptr) spec.virtual_arch = Target::Parse(given.virtual_arch);
  spec.target = given.target != nullptr ? Target::Parse(given.target) : Target::Device(device().sm);
  if (given.target == nullptr) spec.driver = device().driver;
  if (given.driver != nullptr) spec.driver = CudaVersion::Parse(given.driver);
  return request;
}

LaunchConfig Convert(const archd_launch* given) {
  const archd_launch launch = CopyIn(given);
  const auto extent = [](const auto& size) {
    return Extent{size[0], std::max(size[1], 1U), std::max(size[2], 1U)};
  };
  return {{extent(launch.grid), extent(launch.block), launch.shared_bytes, extent(launch.cluster)},
          launch.stream,
          launch.cooperative != 0,
          launch.dependent != 0};
}

archd_kernel_info Describe(const KernelFacts& facts, uint32_t sm) {
  return {0,
          facts.symbol.c_str(),
          facts.signature.c_str(),
          facts.parameter_sizes.data(),
          facts.parameter_sizes.size(),
          facts.registers,
          facts.shared_bytes,
          facts.local_bytes,
          facts.spill_bytes,
          LargestBlock(facts, sm),
          facts.parameter_kinds.c_str()};
}

const KernelFacts& KernelAt(const archd_image* image, size_t index) {
  const std::vector<KernelFacts>& kernels = Required(image).image->result.kernels;
  if (index >= kernels.size())
    Fail(Code::kInvalid, "the image has {} kernels, and no number {}", kernels.size(), index);
  return kernels[index];
}

Kernel& Unwrap(const archd_kernel* kernel) {
  return Required(reinterpret_cast<Kernel*>(const_cast<archd_kernel*>(kernel)));
}

}  // namespace

const char* archd_last_error() { return last_error.c_str(); }

const char* archd_version() { return ARCHD_VERSION; }

archd_status archd_client_create(const char* const* settings, archd_client** client) {
  return Guard([&] {
    auto config = std::make_shared<const Config>(
        Config::Load(Pairs<std::map<std::string, std::string>>(settings)));
    archd_client*& result = Required(client);
    result = new archd_client{std::move(config)};
  });
}

void archd_client_destroy(archd_client* client) { delete client; }

archd_status archd_batch_start(archd_client* client, const archd_request* requests, size_t count,
                               const archd_load_options* options, archd_batch** batch) {
  return Guard([&] {
    archd_batch*& result = Required(batch);
    const archd_load_options load = options != nullptr ? CopyIn(options) : archd_load_options{};
    std::optional<Device> device;
    if (load.use_device != 0) device = Device::At(load.device);
    std::vector<Request> converted;
    converted.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      const char* given = reinterpret_cast<const char*>(requests) + i * Required(requests).size;
      converted.push_back(Convert(
          CopyIn(reinterpret_cast<const archd_request*>(given)),
          [&]() -> const Device& { return device ? *device : device.emplace(Device::Current()); }));
    }
    Batch::Options settings{load.cache_only != 0};
    if (load.timeout_ms != 0) settings.timeout = Millis(load.timeout_ms);
    result =
        new archd_batch{device, Batch(Required(client).config, std::move(converted), settings)};
  });
}

int archd_batch_ready(const archd_batch* batch, size_t index, uint32_t wait_ms) {
  bool ready = true;  // An error is ready at once.
  Guard([&] { ready = Required(batch).batch.Ready(index, Millis(wait_ms)); });
  return ready ? 1 : 0;
}

archd_status archd_batch_finished(const archd_batch* batch, size_t place, uint32_t wait_ms,
                                  size_t* index) {
  return Guard([&] {
    const std::optional<size_t> finished = Required(batch).batch.Finished(place, Millis(wait_ms));
    if (!finished) Fail(Code::kDeadline, "no further request has finished");
    Required(index) = *finished;
  });
}

archd_status archd_batch_image(const archd_batch* batch, size_t index, archd_image** image) {
  return Guard([&] {
    archd_image*& result = Required(image);
    result = new archd_image{Required(batch).batch.Get(index), batch->device};
  });
}

void archd_batch_destroy(archd_batch* batch) { delete batch; }

archd_status archd_load(archd_client* client, const archd_request* request,
                        const archd_load_options* options, archd_module** module) {
  archd_batch* batch = nullptr;
  archd_image* image = nullptr;
  archd_status status = archd_batch_start(client, request, 1, options, &batch);
  if (status == ARCHD_OK) status = archd_batch_image(batch, 0, &image);
  if (status == ARCHD_OK) status = archd_module_load(image, module);
  archd_image_destroy(image);
  archd_batch_destroy(batch);
  return status;
}

archd_status archd_image_get_info(const archd_image* image, archd_image_info* info) {
  return Guard([&] {
    const Image& inner = *Required(image).image;
    const Result& result = inner.result;
    CopyOut({0, result.image.data(), result.image.size(), image->arch.c_str(),
             OriginName(inner.origin), CompilerName(result.compiler), image->toolkit.c_str(),
             result.log.c_str(), inner.is_fallback() ? 1 : 0, result.kernels.size()},
            info);
  });
}

archd_status archd_image_find_kernel(const archd_image* image, const char* name, size_t* index) {
  return Guard([&] { Required(index) = Required(image).image->FindKernel(Text(name)); });
}

archd_status archd_image_get_kernel(const archd_image* image, size_t index,
                                    archd_kernel_info* info) {
  return Guard([&] {
    const KernelFacts& facts = KernelAt(image, index);
    CopyOut(Describe(facts, image->image->sm()), info);
  });
}

archd_status archd_image_check_launch(const archd_image* image, size_t index,
                                      const archd_launch* launch) {
  return Guard([&] {
    const KernelFacts& facts = KernelAt(image, index);
    const Strings broken = BrokenLimits(facts, image->image->sm(), Convert(launch).shape);
    if (!broken.empty()) throw Error(Code::kInvalid, Join(broken, "; "));
  });
}

void archd_image_destroy(archd_image* image) { delete image; }

archd_status archd_module_load(const archd_image* image, archd_module** module) {
  return Guard([&] {
    archd_module*& result = Required(module);
    const Device device = Required(image).device ? *image->device : Device::Current();
    result = new archd_module{*image, Module(image->image, device)};
  });
}

archd_status archd_module_prepare(archd_module* module) {
  return Guard([&] { Required(module).module.Prepare(); });
}

const archd_image* archd_module_image(const archd_module* module) {
  return module != nullptr ? &module->image : nullptr;
}

archd_status archd_module_kernel(archd_module* module, const char* name, archd_kernel** kernel) {
  return Guard([&] {
    Required(kernel) =
        reinterpret_cast<archd_kernel*>(&Required(module).module.FindKernel(Text(name)));
  });
}

archd_status archd_module_variable(const archd_module* module, const char* name, uint64_t* address,
                                   size_t* bytes) {
  return Guard([&] {
    const auto place = Required(module).module.FindVariable(Text(name));
    Required(address) = place.first;
    if (bytes != nullptr) *bytes = place.second;
  });
}

CUlib_st* archd_module_handle(const archd_module* module) {
  return module != nullptr ? module->module.handle() : nullptr;
}

void archd_module_destroy(archd_module* module) { delete module; }

archd_status archd_kernel_launch(archd_kernel* kernel, const archd_launch* launch,
                                 void* const* arguments, const size_t* sizes, size_t count) {
  return Guard([&] {
    if (count > 0 && (arguments == nullptr || sizes == nullptr))
      Fail(Code::kInvalid, "the arguments or their sizes are NULL");
    Unwrap(kernel).Launch(Convert(launch), {arguments, count}, {sizes, count});
  });
}

archd_status archd_kernel_get_info(const archd_kernel* kernel, archd_kernel_info* info) {
  return Guard([&] {
    CopyOut(Describe(Unwrap(kernel).facts(), Unwrap(kernel).module().device().sm), info);
  });
}

archd_status archd_kernel_device(const archd_kernel* kernel, int* device) {
  return Guard([&] { Required(device) = Unwrap(kernel).CurrentDevice(); });
}

archd_status archd_kernel_stream_device(const archd_kernel* kernel, CUstream_st* stream,
                                        int* device) {
  return Guard([&] { Required(device) = Unwrap(kernel).DeviceOf(stream); });
}

CUkern_st* archd_kernel_handle(const archd_kernel* kernel) {
  return kernel != nullptr ? Unwrap(kernel).handle() : nullptr;
}

archd_status archd_kernel_function(const archd_kernel* kernel, CUfunc_st** function) {
  return Guard([&] { Required(function) = Unwrap(kernel).Function(); });
}

archd_status archd_kernel_active_blocks(archd_kernel* kernel, const archd_launch* launch,
                                        int* blocks) {
  return Guard([&] { Required(blocks) = Unwrap(kernel).ActiveBlocks(Convert(launch).shape); });
}

archd_status archd_kernel_active_clusters(archd_kernel* kernel, const archd_launch* launch,
                                          int* clusters) {
  return Guard([&] { Required(clusters) = Unwrap(kernel).ActiveClusters(Convert(launch)); });
}

archd_status archd_kernel_best_block(archd_kernel* kernel, uint32_t shared_bytes, int* block,
                                     int* grid) {
  return Guard(
      [&] { std::tie(Required(block), Required(grid)) = Unwrap(kernel).BestBlock(shared_bytes); });
}
