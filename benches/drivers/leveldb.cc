// Client threads write, read, delete and scan one LevelDB store in memory, while its own thread
// compacts it. Each client keeps to its own keys, so the output does not depend on scheduling.
#include <err.h>
#include <helpers/memenv/memenv.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

#include <iostream>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr unsigned keys_per_client = 30000;
constexpr int writes_per_batch = 16;
constexpr int reads_per_batch = 8;

void check(const leveldb::Status &status) {
  if (!status.ok() && !status.IsNotFound())
    errx(1, "%s", status.ToString().c_str());
}

// Returns a digest of everything that the client read.
size_t run_client(leveldb::DB &store, int client, int batches) {
  std::minstd_rand random(client + 1);
  const std::string prefix = "client/" + std::to_string(client) + "/account/";
  auto any_key = [&] { return prefix + std::to_string(random() % keys_per_client); };
  size_t digest = 0;
  auto absorb = [&](const std::string &text) {
    digest = digest * 31 + std::hash<std::string>()(text);
  };

  for (int round = 0; round < batches; round++) {
    leveldb::WriteBatch batch;
    batch.Delete(any_key());
    for (int i = 1; i < writes_per_batch; i++) {
      std::string value = "balance=" + std::to_string(random());
      value.append(random() % 160, 'a' + round % 26);
      batch.Put(any_key(), value);
    }
    check(store.Write({}, &batch));
    for (int i = 0; i < reads_per_batch; i++) {
      std::string value;
      check(store.Get({}, any_key(), &value));
      absorb(value);
    }
  }

  std::unique_ptr<leveldb::Iterator> entry(store.NewIterator({}));
  for (entry->Seek(prefix); entry->Valid() && entry->key().starts_with(prefix); entry->Next())
    absorb(entry->key().ToString() + entry->value().ToString());
  check(entry->status());
  return digest;
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 3)
    errx(2, "usage: leveldb CLIENT_THREADS BATCHES");
  std::unique_ptr<leveldb::Env> memory(leveldb::NewMemEnv(leveldb::Env::Default()));
  std::unique_ptr<const leveldb::FilterPolicy> filter(leveldb::NewBloomFilterPolicy(10));
  leveldb::Options options;
  options.env = memory.get();
  options.filter_policy = filter.get();
  options.create_if_missing = true;
  leveldb::DB *opened;
  check(leveldb::DB::Open(options, "store", &opened));
  std::unique_ptr<leveldb::DB> store(opened);

  std::vector<size_t> digests(std::stoi(argv[1]));
  std::vector<std::thread> clients;
  for (size_t i = 0; i < digests.size(); i++)
    clients.emplace_back([&, i] { digests[i] = run_client(*store, i, std::stoi(argv[2])); });
  for (std::thread &client : clients)
    client.join();
  for (size_t digest : digests)
    std::cout << digest << '\n';
}
