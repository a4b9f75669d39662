-- Indexes a text and ranks its lines against queries, then finds shortest paths between its words.

local LINES <const> = 24000

local function prose_lines()
  return coroutine.wrap(function()
    local count = 0
    for line in io.lines("medium.corpus") do
      if line:match("^[%l ]+%.$") then
        count = count + 1
        coroutine.yield(count, line)
        if count == LINES then return end
      end
    end
  end)
end

local postings, followers, words = {}, {}, {}
for number, line in prose_lines() do
  local previous
  for word in line:gmatch("%l+") do
    if not postings[word] then
      postings[word], followers[word] = {}, {}
      words[#words + 1] = word
    end
    postings[word][number] = (postings[word][number] or 0) + 1
    if previous then
      followers[previous][word] = (followers[previous][word] or 0) + 1
    end
    previous = word
  end
end
table.sort(words)

local function search(query)
  local scores, hits = {}, {}
  for _, word in ipairs(query) do
    for number, count in pairs(postings[word]) do
      scores[number] = (scores[number] or 0) + count * #word
    end
  end
  for number, score in pairs(scores) do
    hits[#hits + 1] = { number = number, score = score }
  end
  table.sort(hits, function(a, b)
    return a.score > b.score or a.score == b.score and a.number < b.number
  end)
  return hits
end

for first = 1, #words - 7, 8 do
  local query = table.move(words, first, first + 7, 1, {})
  local hits = search(query)
  print(("%s: %d hits, best %d"):format(table.concat(query, " "):upper(), #hits, hits[1].number))
end

local Heap = {}
Heap.__index = Heap

function Heap:push(item)
  local at = #self + 1
  while at > 1 and self[at // 2].cost > item.cost do
    self[at], at = self[at // 2], at // 2
  end
  self[at] = item
end

function Heap:pop()
  local top, last = self[1], table.remove(self)
  local at, size = 1, #self
  while at * 2 <= size do
    local child = at * 2
    if child < size and self[child + 1].cost < self[child].cost then child = child + 1 end
    if self[child].cost >= last.cost then break end
    self[at], at = self[child], child
  end
  if size > 0 then self[at] = last end
  return top
end

local function total_distance(start)
  local best, queue, total = { [start] = 0 }, setmetatable({}, Heap), 0
  queue:push({ word = start, cost = 0 })
  while #queue > 0 do
    local item = queue:pop()
    if item.cost == best[item.word] then
      total = total + item.cost
      for word, count in pairs(followers[item.word]) do
        local cost = item.cost + #word + 100 // count
        if cost < (best[word] or math.maxinteger) then
          best[word] = cost
          queue:push({ word = word, cost = cost })
        end
      end
    end
  end
  return total
end

for index = 1, #words, #words // 6 do
  print(words[index], total_distance(words[index]))
end
