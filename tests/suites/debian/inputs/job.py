import ast, collections, decimal, hashlib, inspect, json, pickle, re, subprocess, zlib
from concurrent.futures import ThreadPoolExecutor

words = re.findall(r"[a-z]+", open("table").read())
counts = collections.Counter(words)
print(json.dumps(counts.most_common(40), indent=1))
assert pickle.loads(zlib.decompress(zlib.compress(pickle.dumps(counts)))) == counts

tree = ast.parse(inspect.getsource(inspect))
print(hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), len(compile(tree, "x", "exec").co_code))

with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda step: len("".join(sorted(words[::step]))), range(1, 9))))

print(decimal.Context(prec=200).sqrt(2), pow(7, 10**30, 2**521 - 1))
print(subprocess.check_output(["wc", "-l", "text"]))
try:
    json.loads("[" * 100000)
except RecursionError as error:
    print(error)
