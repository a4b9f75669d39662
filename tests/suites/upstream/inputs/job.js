// The JIT, the collector, WebAssembly, workers, ICU, zlib and OpenSSL.
const { createHash, scryptSync } = require("crypto");
const { readFile } = require("fs/promises");
const { Worker } = require("worker_threads");
const { once } = require("events");
const v8 = require("v8");
const zlib = require("zlib");

const digest = (data) => createHash("sha256").update(data).digest("hex");

async function main() {
  const text = await readFile("/usr/share/common-licenses/GPL-3", "utf8");
  const words = text.match(/\p{L}+/gu);
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647);
  const rows = Array.from({ length: 200000 }, (_, id) => ({ id, word: words[random() % words.length], n: random() / 7 }));
  rows.sort((a, b) => a.n - b.n);
  const json = JSON.stringify(v8.deserialize(v8.serialize(JSON.parse(JSON.stringify(rows)))));
  console.log(digest(zlib.gunzipSync(zlib.gzipSync(json))), digest(zlib.brotliCompressSync(text)));
  console.log(digest([...words].sort(new Intl.Collator("de").compare).join()), (1e9 / 7).toLocaleString("fr"));
  console.log(digest(String(3n ** 50000n / 7n ** 9000n)), scryptSync("a", "b", 16).toString("hex"));
  console.log(digest(text.replace(/(\w)(\w*)\b(?=\s+t)/g, (_, a, b) => b + a.toUpperCase())));

  const descend = (depth) => descend(depth + 1) + 1;
  try { descend(0); } catch (error) { console.log(error.name); }

  // Exports `f`, which loads from its argument's address in one page of memory.
  const code = "0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b";
  const { instance } = await WebAssembly.instantiate(Buffer.from(code, "hex"));
  try { console.log(instance.exports.f(8)); instance.exports.f(1 << 20); } catch (error) { console.log(error.message); }

  const script = `const { parentPort, workerData } = require("worker_threads");
    const seen = new Map();
    for (let i = 0; i < 300000; i++) seen.set("k" + (i * workerData) % 50021, [i]);
    parentPort.postMessage(seen.size);`;
  const workers = [1, 2, 3].map((workerData) => once(new Worker(script, { eval: true, workerData }), "message"));
  console.log(await Promise.all(workers), require("child_process").execSync("echo child").toString());
}
main();
