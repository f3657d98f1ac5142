#include "server/auth/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "common/base/codec.h"
#include "common/base/locations.h"
#include "common/base/owned.h"

namespace archd::impl {
namespace {

constexpr const char* kFile = "certificate";
constexpr const char* kOwnName = "archd";
constexpr int kLifeDays = 30 * 365;

std::string ToPem(const std::function<int(BIO*)>& write) {
  const Owned<BIO> memory(BIO_new(BIO_s_mem()), BIO_free_all);
  if (write(memory.get()) != 1) Fail(Code::kInternal, "cannot make a certificate");
  char* data = nullptr;
  const int64_t size = BIO_get_mem_data(memory.get(), &data);
  return {data, static_cast<size_t>(size)};
}

Owned<BIO> Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free_all};
}

StoredCertificate Generate() {
  const Owned<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const Owned<X509> certificate(X509_new(), X509_free);
  X509* x = certificate.get();
  X509_set_version(x, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(x), 1);
  X509_time_adj_ex(X509_getm_notBefore(x), -1, 0, nullptr);  // Clients' clocks may be behind.
  X509_time_adj_ex(X509_getm_notAfter(x), kLifeDays, 0, nullptr);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(kOwnName), -1, -1, 0);
  X509_set_issuer_name(x, X509_get_subject_name(x));
  X509_set_pubkey(x, key.get());
  const std::string names =
      Format("DNS:{},DNS:{},DNS:localhost,IP:127.0.0.1,IP:::1", kOwnName, HostName());
  const Owned<X509_EXTENSION> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names.c_str()),
      X509_EXTENSION_free);
  if (!key || !extension || X509_add_ext(x, extension.get(), -1) != 1 ||
      X509_sign(x, key.get(), EVP_sha256()) == 0) {
    Fail(Code::kInternal, "cannot make a certificate");
  }
  return {ToPem([&](BIO* out) { return PEM_write_bio_X509(out, x); }), ToPem([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

}  // namespace

Certificate OwnCertificate(const StoreFolder& folder, AdminLog* admin_log) {
  const std::optional<std::string> own = folder.Read(kFile);
  std::string bytes = own ? *own : Encode(Generate());
  if (admin_log != nullptr) bytes = admin_log->Agree(kFile, bytes, own.has_value());
  // A replica's own is the farm's, so that it stays when the bucket's address changes or goes.
  if (own && own != bytes) folder.Write(Format("{}-before-farm", kFile), *own);
  if (own != bytes) folder.Write(kFile, bytes);
  const auto stored = Decode<StoredCertificate>(bytes);
  return {stored.chain, stored.key, stored.chain, kOwnName};
}

Certificate LoadCertificate(const std::string& chain_path, const std::string& key_path,
                            const std::string& authority_path) {
  Certificate result{ReadFile(chain_path), ReadFile(key_path),
                     authority_path.empty() ? "" : ReadFile(authority_path)};
  std::string no_password;  // Or OpenSSL would ask on the terminal.
  const Owned<X509> leaf(
      PEM_read_bio_X509(Reader(result.chain).get(), nullptr, nullptr, no_password.data()),
      X509_free);
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Reader(result.key).get(), nullptr, nullptr, no_password.data()),
      EVP_PKEY_free);
  if (!leaf) Fail(Code::kInvalid, "{} holds no PEM certificate", chain_path);
  if (!key) Fail(Code::kInvalid, "{} holds no unencrypted PEM key", key_path);
  if (X509_check_private_key(leaf.get(), key.get()) != 1)
    Fail(Code::kInvalid, "{} is not the key of {}", key_path, chain_path);
  // Written anew: the file may hold the key as well, and this goes to clients.
  if (result.authority.empty() && X509_self_signed(leaf.get(), 1) == 1) {
    result.authority = ToPem([&](BIO* out) { return PEM_write_bio_X509(out, leaf.get()); });
  }
  if (result.authority.contains("PRIVATE KEY"))
    Fail(Code::kInvalid, "{} holds a private key, and would be sent to clients", authority_path);
  return result;
}

}  // namespace archd::impl
