// archd's C++17 interface, over the C one in archd.h, whose notes on threads and fork hold here
// too.
//
//   archd::Client client;
//   auto module = client.Load({.file = "saxpy.cu", .options = {"-DUNROLL=4"}});
//   module.Kernel("saxpy").Launch({.grid = 4096, .block = 256}, n, a, x, y);
//
// Every class is a cheap handle that may be copied, and keeps alive what it needs. Failures throw
// archd::Error.
#ifndef ARCHD_ARCHD_HPP_
#define ARCHD_ARCHD_HPP_

#include <archd/archd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace archd {

class Error : public std::runtime_error {
 public:
  Error(archd_status status, const char* message) : std::runtime_error(message), status_(status) {}
  archd_status status() const { return status_; }

 private:
  archd_status status_;
};

// The members are those of archd_request.
struct Request {
  std::string file{};
  std::string source{};
  std::string name{};
  std::map<std::string, std::string> headers{};
  std::vector<std::string> options{};
  std::vector<std::string> kernels{};
  std::vector<std::string> link{};
  std::string compiler{};
  std::string toolkit{};
  std::string needs{};
  std::string virtual_arch{};
  std::string target{};
  std::string driver{};
  const void* embedded = nullptr;
};

struct LoadOptions {
  std::optional<int> device{};  // Default: the current context's, or else the first.
  bool cache_only = false;
  std::optional<std::chrono::milliseconds> timeout{};
};

// Made from one to three integers, or from CUDA's dim3.
// NOLINTBEGIN(google-explicit-constructor)
struct Dim {
  template <class X, class Y = int, class Z = int, class = std::enable_if_t<std::is_integral_v<X>>>
  Dim(X width, Y height = 1, Z depth = 1)
      : x(Checked(width)), y(Checked(height)), z(Checked(depth)) {}
  template <class Dim3, class = decltype(Dim3::z)>
  Dim(const Dim3& dim) : Dim(dim.x, dim.y, dim.z) {}

  uint32_t x;
  uint32_t y;
  uint32_t z;

 private:
  template <class T>
  static uint32_t Checked(T size) {
    if (static_cast<uint64_t>(size) > UINT32_MAX)
      throw Error(ARCHD_INVALID, "a launch dimension is negative or too large");
    return static_cast<uint32_t>(size);
  }
};
// NOLINTEND(google-explicit-constructor)

// The members are those of archd_launch.
struct LaunchConfig {
  Dim grid = 1;
  Dim block = 1;
  size_t shared_bytes = 0;
  CUstream_st* stream = nullptr;
  Dim cluster = 0;
  bool cooperative = false;
  bool dependent = false;
};

using ImageInfo = archd_image_info;
using KernelInfo = archd_kernel_info;

namespace detail {

inline void Check(archd_status status) {
  if (status != ARCHD_OK) throw Error(status, archd_last_error());
}

// Calls a C function whose last parameter is its result.
template <class T, class Function, class... Args>
T Get(Function function, Args... args) {
  T result{};
  if constexpr (std::is_class_v<T>) result.size = sizeof result;
  Check(function(args..., &result));
  return result;
}

inline archd_launch ToC(const LaunchConfig& config) {
  const auto& [grid, block, shared_bytes, stream, cluster, cooperative, dependent] = config;
  // In C a height of 0 means 1. Here it means an empty launch, which is an error.
  const auto width = [](const Dim& dim) { return dim.y == 0 || dim.z == 0 ? 0 : dim.x; };
  return {sizeof(archd_launch),
          {width(grid), grid.y, grid.z},
          {width(block), block.y, block.z},
          shared_bytes > UINT32_MAX ? UINT32_MAX : static_cast<uint32_t>(shared_bytes),
          stream,
          {cluster.x, cluster.y, cluster.z},
          cooperative ? 1 : 0,
          dependent ? 1 : 0};
}

// Owns the lists that C requests point to.
class RequestViews {
 public:
  void Add(const Request& request) {
    std::vector<const char*> headers;
    for (const auto& [name, text] : request.headers)
      headers.insert(headers.end(), {name.c_str(), Text(text)});
    views.push_back({sizeof(archd_request), Optional(request.file), Optional(request.source),
                     Optional(request.name), Keep(std::move(headers)), List(request.options),
                     List(request.kernels), List(request.link), Optional(request.compiler),
                     Optional(request.toolkit), Optional(request.needs),
                     Optional(request.virtual_arch), Optional(request.target),
                     Optional(request.driver), request.embedded});
  }

  std::vector<archd_request> views;

 private:
  static const char* Text(const std::string& text) {
    if (text.find('\0') != std::string::npos)
      throw Error(ARCHD_INVALID, "a text in the request holds a NUL byte");
    return text.c_str();
  }
  static const char* Optional(const std::string& text) {
    return text.empty() ? nullptr : Text(text);
  }
  const char* const* List(const std::vector<std::string>& texts) {
    std::vector<const char*> list;
    list.reserve(texts.size());
    for (const std::string& text : texts) list.push_back(Text(text));
    return Keep(std::move(list));
  }
  const char* const* Keep(std::vector<const char*> list) {
    if (list.empty()) return nullptr;
    list.push_back(nullptr);
    return lists_.emplace_back(std::move(list)).data();
  }

  std::deque<std::vector<const char*>> lists_;
};

}  // namespace detail

class Kernel {
 public:
  explicit Kernel(std::shared_ptr<archd_kernel> kernel) : kernel_(std::move(kernel)) {}

  // Arguments are passed by value, structs and tensor maps too. Their number and sizes are checked.
  template <class... Args>
  void Launch(const LaunchConfig& config, const Args&... args) const {
    static_assert((std::is_trivially_destructible_v<Args> && ...),
                  "a kernel's argument is copied as bytes, so it cannot own anything");
    static_assert(!(std::is_array_v<Args> || ...),
                  "an array cannot be a kernel's argument; pass a device pointer");
    const std::array<void*, sizeof...(Args)> values{
        const_cast<void*>(static_cast<const void*>(std::addressof(args)))...};
    const std::array<size_t, sizeof...(Args)> sizes{
        sizeof(Args)...};  // NOLINT(bugprone-sizeof-expression)
    const archd_launch launch = detail::ToC(config);
    detail::Check(
        archd_kernel_launch(kernel_.get(), &launch, values.data(), sizes.data(), sizeof...(Args)));
  }

  // How many blocks of such a launch one multiprocessor, or how many clusters the device, runs at
  // once.
  int ActiveBlocks(const LaunchConfig& config) const {
    return Count(archd_kernel_active_blocks, config);
  }
  int ActiveClusters(const LaunchConfig& config) const {
    return Count(archd_kernel_active_clusters, config);
  }
  // The block with the best occupancy, in the smallest grid that fills the device.
  LaunchConfig BestLaunch(uint32_t shared_bytes = 0) const {
    int block = 0;
    const int grid = detail::Get<int>(archd_kernel_best_block, kernel_.get(), shared_bytes, &block);
    return {grid, block, shared_bytes};
  }

  archd_kernel* get() const { return kernel_.get(); }  // For the C interface.
  KernelInfo Info() const { return detail::Get<KernelInfo>(archd_kernel_get_info, kernel_.get()); }
  CUkern_st* Handle() const { return archd_kernel_handle(kernel_.get()); }
  // In the current context.
  CUfunc_st* Function() const {
    return detail::Get<CUfunc_st*>(archd_kernel_function, kernel_.get());
  }

 private:
  int Count(archd_status (*query)(archd_kernel*, const archd_launch*, int*),
            const LaunchConfig& config) const {
    const archd_launch launch = detail::ToC(config);
    return detail::Get<int>(query, kernel_.get(), &launch);
  }

  std::shared_ptr<archd_kernel> kernel_;
};

// Compiled code and what is known of it. It needs no GPU.
class Image {
 public:
  explicit Image(std::shared_ptr<const archd_image> image) : image_(std::move(image)) {}

  ImageInfo Info() const { return detail::Get<ImageInfo>(archd_image_get_info, image_.get()); }
  // A fatbin of one entry.
  std::string_view Bytes() const {
    const ImageInfo info = Info();
    return {static_cast<const char*>(info.bytes), info.byte_count};
  }
  KernelInfo Kernel(size_t index) const {
    return detail::Get<KernelInfo>(archd_image_get_kernel, image_.get(), index);
  }
  KernelInfo Kernel(const std::string& name) const { return Kernel(Find(name)); }
  // Empty if the launch breaks no limit; otherwise says which, and by how much.
  std::string CheckLaunch(const std::string& kernel, const LaunchConfig& config) const {
    const archd_launch launch = detail::ToC(config);
    return archd_image_check_launch(image_.get(), Find(kernel), &launch) == ARCHD_OK
               ? ""
               : archd_last_error();
  }
  const archd_image* Handle() const { return image_.get(); }

 private:
  size_t Find(const std::string& name) const {
    return detail::Get<size_t>(archd_image_find_kernel, image_.get(), name.c_str());
  }

  std::shared_ptr<const archd_image> image_;
};

struct Variable {
  uint64_t address = 0;  // A CUdeviceptr.
  size_t bytes = 0;
};

class Module {
 public:
  explicit Module(const archd::Image& image)
      : module_(detail::Get<archd_module*>(archd_module_load, image.Handle()),
                archd_module_destroy) {}

  // By the name in the source or the request, by signature, or by symbol.
  archd::Kernel Kernel(const std::string& name) const {
    return archd::Kernel(
        {module_, detail::Get<archd_kernel*>(archd_module_kernel, module_.get(), name.c_str())});
  }
  // A __device__, __constant__ or __managed__ variable.
  archd::Variable Variable(const std::string& name) const {
    archd::Variable variable;
    detail::Check(
        archd_module_variable(module_.get(), name.c_str(), &variable.address, &variable.bytes));
    return variable;
  }
  // Puts the kernels on the device now rather than at first use.
  void Prepare() const { detail::Check(archd_module_prepare(module_.get())); }
  archd::Image Image() const { return archd::Image({module_, archd_module_image(module_.get())}); }
  CUlib_st* Handle() const { return archd_module_handle(module_.get()); }

 private:
  std::shared_ptr<archd_module> module_;
};

// Requests on their way. Each has its own result or error. The last copy cancels what is left.
class Batch {
 public:
  Batch(archd_batch* batch, size_t size) : batch_(batch, archd_batch_destroy), size_(size) {}

  size_t size() const { return size_; }
  bool Ready(size_t index = 0, std::chrono::milliseconds wait = {}) const {
    return archd_batch_ready(batch_.get(), index, static_cast<uint32_t>(wait.count())) != 0;
  }
  // The index of the request that is number `place` to finish; empty if none is after `wait`.
  std::optional<size_t> Finished(size_t place, std::chrono::milliseconds wait) const {
    size_t index = 0;
    const archd_status status =
        archd_batch_finished(batch_.get(), place, static_cast<uint32_t>(wait.count()), &index);
    if (status == ARCHD_DEADLINE) return std::nullopt;
    detail::Check(status);
    return index;
  }
  // Both wait.
  Image Fetch(size_t index = 0) const {
    return Image(
        {detail::Get<archd_image*>(archd_batch_image, batch_.get(), index), archd_image_destroy});
  }
  Module Load(size_t index = 0) const { return Module(Fetch(index)); }

 private:
  std::shared_ptr<archd_batch> batch_;
  size_t size_;
};

class Client {
 public:
  // `settings` win over the environment: {{"server", "build:7433"}}. Contacts nobody.
  explicit Client(const std::map<std::string, std::string>& settings = {}) {
    std::vector<const char*> list;
    for (const auto& [name, value] : settings)
      list.insert(list.end(), {name.c_str(), value.c_str()});
    list.push_back(nullptr);
    client_.reset(detail::Get<archd_client*>(archd_client_create, list.data()),
                  archd_client_destroy);
  }

  Module Load(const Request& request, const LoadOptions& options = {}) const {
    return LoadAsync(request, options).Load();
  }
  // One exchange; misses compile in parallel. Throws the first error.
  std::vector<Module> LoadAll(const std::vector<Request>& requests,
                              const LoadOptions& options = {}) const {
    const Batch batch = Start(requests, options);
    std::vector<Module> modules;
    modules.reserve(batch.size());
    for (size_t prepared = 0; modules.size() < batch.size();
         modules.push_back(batch.Load(modules.size()))) {
      // Time that would be spent waiting goes to modules of one kernel, which will surely be used.
      for (; prepared < modules.size() && !batch.Ready(modules.size()); ++prepared) {
        if (modules[prepared].Image().Info().kernel_count == 1) modules[prepared].Prepare();
      }
    }
    return modules;
  }
  // With `target` set in the request, this needs no GPU.
  Image Fetch(const Request& request, const LoadOptions& options = {}) const {
    return LoadAsync(request, options).Fetch();
  }

  // These two do not wait for the daemon.
  Batch LoadAsync(const Request& request, const LoadOptions& options = {}) const {
    return Start(&request, 1, options);
  }
  Batch Start(const std::vector<Request>& requests, const LoadOptions& options = {}) const {
    return Start(requests.data(), requests.size(), options);
  }

 private:
  Batch Start(const Request* requests, size_t count, const LoadOptions& options) const {
    detail::RequestViews views;
    for (size_t i = 0; i < count; ++i) views.Add(requests[i]);
    const int64_t timeout =
        options.timeout ? std::clamp<int64_t>(options.timeout->count(), 1, UINT32_MAX) : 0;
    const archd_load_options load{sizeof load, options.device ? 1 : 0, options.device.value_or(0),
                                  options.cache_only ? 1 : 0, static_cast<uint32_t>(timeout)};
    return {detail::Get<archd_batch*>(archd_batch_start, client_.get(), views.views.data(), count,
                                      &load),
            count};
  }

  std::shared_ptr<archd_client> client_;
};

}  // namespace archd

#endif  // ARCHD_ARCHD_HPP_
