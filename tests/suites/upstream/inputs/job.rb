# The collector, fibers, threads, regular expressions, big numbers and C extensions.
%w[bigdecimal date digest json ripper set stringio yaml zlib].each { require _1 }
random = Random.new(1)
words = File.read("/usr/share/common-licenses/GPL-3").scan(/\p{Alpha}+/)
rows = Array.new(100_000) { |id| { "id" => id, "word" => words.sample(random:), "n" => random.rand } }
digest = ->(text) { Digest::SHA256.hexdigest(text.to_s) }

puts rows.group_by { _1["word"].downcase }.transform_values(&:size).max_by(5) { [_2, _1] }.inspect
puts digest[JSON.parse(JSON.pretty_generate(rows))], digest[YAML.load(rows.first(3000).to_yaml)]
puts digest[Marshal.load(Zlib.inflate(Zlib.deflate(Marshal.dump(rows))))]
puts digest[words.join(" ").gsub(/(\w)(\w*)\b(?=\s+t)/) { "#$2#{$1.upcase}" }.encode("UTF-16LE")]
puts digest[3**50_000 / 7**9000], BigDecimal("2").sqrt(200), Rational(22, 7)**9, Date.new(2024, 2, 29) >> 12
puts digest[Ripper.sexp(File.read(__FILE__))]

fibers = Array.new(200) { |step| Fiber.new { (0..).step(step + 1) { Fiber.yield("x" * (_1 % 99)) } } }
puts Array.new(100) { fibers.sum { _1.resume.size } }.sum
queue = SizedQueue.new(8)
workers = Array.new(4) { Thread.new { total = 0; while (text = queue.pop) do total += text.sum end; total } }
words.each { queue << _1 * 3 }
queue.close
puts workers.sum(&:value)
GC.compact
def descend(depth) = descend(depth + 1) + 1
begin descend(0); rescue SystemStackError => error then puts error.class end
puts catch(:done) { rows.lazy.map { _1["id"] }.each { throw :done, _1 if _1 > 5000 } }
Process.wait(fork { GC.start; puts rows.size })
