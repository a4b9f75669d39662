$VERBOSE = nil
require "continuation"

def nest(levels, &work) = levels.zero? ? work.call : [levels].map { |n| nest(n - 1, &work) }.first

nest(30) { 5.times { |round| puts Array.new(20_000) { |n| "item #{n * round}" }.last; GC.start } }

turns = 0
again = nest(20) { callcc { |continuation| continuation } }
puts turns += 1
again.call(again) if turns < 5

fibers = Array.new(8) { |n| Fiber.new { loop { nest(n) { GC.start; Fiber.yield format("%03d", n) } } } }
3.times { puts fibers.map(&:resume).join(" ") }
puts Array.new(3) { |n| Thread.new { nest(10) { GC.start; n } } }.sum(&:value)
