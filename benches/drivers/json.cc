// Regroups a log of JSON lines into one document of users, then writes it and reads it back.
#include <fstream>
#include <iostream>
#include <json.hpp>

using nlohmann::json;

int main(int argc, char **argv) {
  std::ifstream log(argc == 2 ? argv[1] : "");
  if (!log) {
    std::cerr << "usage: json LOG\n";
    return 2;
  }
  json users;
  for (std::string line; std::getline(log, line);) {
    json request = json::parse(line);
    json &user = users["user-" + request["user"].dump()];
    request.erase("user");
    request["links"] = {{"self", "https://example.org" + request["path"].get<std::string>()}};
    user[request["status"] < 400 ? "served" : "failed"].push_back(std::move(request));
  }
  std::string text = users.dump();
  if (json::parse(text) != users) {
    std::cerr << "the round trip failed\n";
    return 1;
  }
  std::cout << text << '\n';
}
